#include "harness/results/figures.h"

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

const std::vector<Figure>& figures() {
  using enum Figure::Type;
  static const std::vector<Figure> all{
      {"time_ms", real, time_ms},
      {"error", real, [](const Record& record) { return record.error; }},
      {"samples", count, or_zero<&Measurement::count>},
      {"iterations", count, or_zero<&Measurement::iterations>},
      {"spread_ms", real, milliseconds<&Measurement::spread_ns>},
      {"min_ms", real, milliseconds<&Measurement::min_ns>},
      {"host_ms", real, milliseconds<&Measurement::host_ns>},
      {"first_call_ms", real, milliseconds<&Measurement::first_call_ns>},
      {"peak_bytes", real, peak_bytes},
      {"steady", flag, or_zero<&Measurement::steady>},
      {"settled", flag, or_zero<&Measurement::settled>},
      {"checked", flag, [](const Record& record) { return record.checked ? 1.0 : 0.0; }},
      {"inferred", flag, [](const Record& record) { return record.inferred_from ? 1.0 : 0.0; }},
  };
  return all;
}

}  // namespace ksweep
