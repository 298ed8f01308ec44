// What is kept of a record: its members in the journal, and its columns in the exports.

#include "harness/core/columns.h"

namespace ksweep {

// The raw samples come last, where a reader that has no use for them cuts them off.
KSWEEP_JSON(Measurement, method, iterations, count, median_ns, spread_ns, min_ns, host_ns,
            first_call_ns, steady, settled, peak_bytes, sm_clock_mhz, memory_clock_mhz,
            other_processes, throttled_samples, q1_ns, q3_ns, contended, rounds_ns, samples_ns,
            host_samples_ns)
KSWEEP_JSON(Record, point, outcome, checked, error, flops, bytes, peak_flops_per_s,
            peak_bytes_per_s, metrics, profile, top_kernels, remarks, stage, evidence,
            inferred_from, conclusive, timeout, wall, ended, replicate, device, inputs, timing)

namespace {

using enum Column::Type;
using Read = std::function<Json(const Record&)>;

/// `absent` stands for it in a case without a valid time.
template <typename Getter>
Read of_timing(Getter get, const Json& absent = {}) {
  return [get, absent](const Record& record) {
    const Measurement* const timing = valid_timing(record);
    return timing == nullptr ? absent : Json(std::invoke(get, *timing));
  };
}

Read milliseconds(double Measurement::* nanoseconds) {
  return of_timing([=](const Measurement& timing) { return timing.*nanoseconds / 1e6; });
}

Read rate(std::optional<double> Record::* amount) {
  return [=](const Record& record) { return per_second(record.*amount, record); };
}

Read share(std::optional<double> Record::* amount, std::optional<double> Record::* peak) {
  return [=](const Record& record) {
    return per_second(record.*amount, record) / (record.*peak).value_or(not_a_number);
  };
}

std::vector<double> samples_ms(const Measurement& timing) {
  std::vector<double> times = timing.samples_ns;
  for (double& time : times) time /= 1e6;
  return times;
}

std::vector<Column> declare_columns() {
  using M = Measurement;
  constexpr bool reserved = true;
  const auto peak_bytes = [](const M& m) { return std::optional<double>{m.peak_bytes}; };
  return {
      {"outcome", outcome, &Record::outcome, reserved},
      {"time_ms", real, milliseconds(&M::median_ns), reserved},
      {"error", real, &Record::error, reserved},
      {"samples", count, of_timing(&M::count, 0), reserved},
      {"iterations", count, of_timing(&M::iterations, 0), reserved},
      {"replicates", count, of_timing(&M::replicates, 0), reserved},
      {"spread_ms", real, milliseconds(&M::spread_ns), reserved},
      {"min_ms", real, milliseconds(&M::min_ns), reserved},
      {"host_ms", real, milliseconds(&M::host_ns), reserved},
      {"first_call_ms", real, milliseconds(&M::first_call_ns), reserved},
      {"peak_bytes", real, of_timing(peak_bytes), reserved},
      {"flops_per_s", real, rate(&Record::flops), reserved},
      {"bytes_per_s", real, rate(&Record::bytes), reserved},
      {"flops_share", real, share(&Record::flops, &Record::peak_flops_per_s), reserved},
      {"bytes_share", real, share(&Record::bytes, &Record::peak_bytes_per_s), reserved},
      {"sm_clock_mhz", real, of_timing(&M::sm_clock_mhz), reserved},
      {"memory_clock_mhz", real, of_timing(&M::memory_clock_mhz), reserved},
      {"throttled", count, of_timing([](const M& m) { return m.throttled_samples.size(); }, 0),
       reserved},
      {"other_processes", count, of_timing(&M::other_processes, 0), reserved},
      {"steady", flag, of_timing(&M::steady, false), reserved},
      {"settled", flag, of_timing(&M::settled, false), reserved},
      {"checked", flag, &Record::checked, reserved},
      {"inferred", flag, [](const Record& r) { return r.inferred_from.has_value(); }, reserved},
      {"method", label, of_timing(&M::method), reserved},
      {"ran_on", label, [](const Record& r) { return r.device.empty() ? Json() : Json(r.device); },
       reserved},
      {"q1_ms", real, milliseconds(&M::q1_ns)},
      {"q3_ms", real, milliseconds(&M::q3_ns)},
      {"contended", flag, of_timing(&M::contended, false)},
      {"remarks", note, &Record::remarks, reserved},
      {"inferred_from", note, &Record::inferred_from, reserved},
      {"stage", note, &Record::stage, reserved},
      {"evidence", note, &Record::evidence, reserved},
      {"samples_ms", samples, of_timing(samples_ms, Json::array())},
  };
}

}  // namespace

const std::vector<Column>& result_columns() {
  static const std::vector<Column> columns = declare_columns();
  return columns;
}

Column number_column(const std::string& name, std::map<std::string, double> Record::* numbers) {
  return {name, real,
          [=](const Record& record) { return value_or(record.*numbers, name, not_a_number); }};
}

}  // namespace ksweep
