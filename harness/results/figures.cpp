#include "harness/results/figures.h"

#include <set>

namespace ksweep {
namespace {

template <auto member>
double milliseconds(const Record& record) {
  const Measurement* const timing = valid_timing(record);
  return timing == nullptr ? not_a_number : timing->*member / 1e6;
}

template <auto member>
double or_zero(const Record& record) {
  const Measurement* const timing = valid_timing(record);
  return timing == nullptr ? 0 : static_cast<double>(timing->*member);
}

double peak_bytes(const Record& record) {
  const Measurement* const timing = valid_timing(record);
  if (timing == nullptr || !timing->peak_bytes) return not_a_number;
  return static_cast<double>(*timing->peak_bytes);
}

}  // namespace

const Measurement* valid_timing(const Record& record) {
  return record.outcome == Outcome::ok && record.measurement ? &*record.measurement : nullptr;
}

double time_ms(const Record& record) { return milliseconds<&Measurement::median_ns>(record); }

double flops_per_second(const Record& record) {
  return record.flops.value_or(not_a_number) / time_ms(record) * 1e3;
}

double bytes_per_second(const Record& record) {
  return record.bytes.value_or(not_a_number) / time_ms(record) * 1e3;
}

double metric(const Record& record, const std::string& name) {
  const auto found = record.metrics.find(name);
  return found == record.metrics.end() ? not_a_number : found->second;
}

std::vector<std::string> metric_names(const Results& results) {
  std::set<std::string> names;
  for (const auto& [index, record] : results.records) {
    for (const auto& [name, value] : record.metrics) names.insert(name);
  }
  return {names.begin(), names.end()};
}

std::vector<Figure> figures(const Results& results) {
  using enum Figure::Type;
  std::vector<Figure> all{
      {"time_ms", real, time_ms},
      {"error", real, [](const Record& record) { return record.error; }},
      {"samples", count, or_zero<&Measurement::count>},
      {"iterations", count, or_zero<&Measurement::iterations>},
      {"spread_ms", real, milliseconds<&Measurement::spread_ns>},
      {"min_ms", real, milliseconds<&Measurement::min_ns>},
      {"host_ms", real, milliseconds<&Measurement::host_ns>},
      {"first_call_ms", real, milliseconds<&Measurement::first_call_ns>},
      {"peak_bytes", real, peak_bytes},
      {"flops_per_s", real, flops_per_second},
      {"bytes_per_s", real, bytes_per_second},
      {"steady", flag, or_zero<&Measurement::steady>},
      {"settled", flag, or_zero<&Measurement::settled>},
      {"checked", flag, [](const Record& record) { return record.checked ? 1.0 : 0.0; }},
      {"inferred", flag, [](const Record& record) { return record.inferred_from ? 1.0 : 0.0; }},
  };
  for (const std::string& name : metric_names(results)) {
    all.push_back({name, real, [name](const Record& record) { return metric(record, name); }});
  }
  return all;
}

}  // namespace ksweep
