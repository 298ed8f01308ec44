#include "harness/results/figures.h"

#include <set>

#include <algorithm>
#include "harness/results/trace_report.h"
#include "profiling/nsight/counters.h"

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

template <auto member>
double or_nan(const Record& record) {
  const Measurement* const timing = valid_timing(record);
  return timing == nullptr ? not_a_number : timing->*member;
}

Figure named_figure(const std::string& name) {
  return {name, Figure::Type::real, [name](const Record& record) { return metric(record, name); }};
}

/// Numbers the texts that the records have.
Figure label_figure(std::string name, const Results& results,
                    const std::function<std::string(const Record&)>& text) {
  std::set<std::string> found;
  for (const auto& [index, record] : results.records) found.insert(text(record));
  found.erase("");
  const std::vector<std::string> labels{found.begin(), found.end()};
  const auto read = [labels, text](const Record& record) -> double {
    const std::string own = text(record);
    return own.empty()
               ? -1
               : static_cast<double>(std::ranges::lower_bound(labels, own) - labels.begin());
  };
  return {std::move(name), Figure::Type::label, read, labels};
}

void add_profile_figures(std::vector<Figure>& all, const Results& results) {
  const Settings& settings = results.header.plan.settings;
  if (settings.trace) {
    for (const char* const name : trace_figures) all.push_back(named_figure(name));
    for (std::size_t rank = 0; rank < top_kernel_count; ++rank) {
      all.push_back(label_figure(top_kernel_figure(rank), results, [rank](const Record& record) {
        return rank < record.top_kernels.size() ? record.top_kernels[rank] : "";
      }));
      all.push_back(named_figure(top_kernel_figure(rank) + "_ms"));
    }
  }
  if (settings.counters) {
    for (const profiling::Counter& counter : profiling::counters_with(settings.counter))
      all.push_back(named_figure(counter.figure));
  }
}

}  // namespace

std::string Figure::label(const Record& record) const {
  const double number = read(record);
  return number < 0 ? "" : labels.at(static_cast<std::size_t>(number));
}

double flops_share(const Record& record) {
  return flops_per_second(record) / record.peak_flops_per_s.value_or(not_a_number);
}

double bytes_share(const Record& record) {
  return bytes_per_second(record) / record.peak_bytes_per_s.value_or(not_a_number);
}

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
  if (const auto found = record.profile.find(name); found != record.profile.end())
    return found->second;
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
      {"replicates", count, or_zero<&Measurement::replicates>},
      {"spread_ms", real, milliseconds<&Measurement::spread_ns>},
      {"min_ms", real, milliseconds<&Measurement::min_ns>},
      {"host_ms", real, milliseconds<&Measurement::host_ns>},
      {"first_call_ms", real, milliseconds<&Measurement::first_call_ns>},
      {"peak_bytes", real, peak_bytes},
      {"flops_per_s", real, flops_per_second},
      {"bytes_per_s", real, bytes_per_second},
      {"flops_share", real, flops_share},
      {"bytes_share", real, bytes_share},
      {"sm_clock_mhz", real, or_nan<&Measurement::sm_clock_mhz>},
      {"memory_clock_mhz", real, or_nan<&Measurement::memory_clock_mhz>},
      {"throttled", count, or_zero<&Measurement::throttled>},
      {"other_processes", count, or_zero<&Measurement::other_processes>},
      {"steady", flag, or_zero<&Measurement::steady>},
      {"settled", flag, or_zero<&Measurement::settled>},
      {"checked", flag, [](const Record& record) { return record.checked ? 1.0 : 0.0; }},
      {"inferred", flag, [](const Record& record) { return record.inferred_from ? 1.0 : 0.0; }},
  };
  all.push_back(label_figure("method", results, [](const Record& record) {
    const Measurement* const timing = valid_timing(record);
    return timing == nullptr ? "" : timing->method;
  }));
  all.push_back(label_figure("ran_on", results, &Record::device));
  add_profile_figures(all, results);
  for (const std::string& name : metric_names(results)) all.push_back(named_figure(name));
  return all;
}

}  // namespace ksweep
