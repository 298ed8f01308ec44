#include "harness/journal/results.h"

#include <algorithm>
#include <cmath>

#include "harness/core/ranges.h"
#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

std::vector<double> collect(const std::vector<const Record*>& replicates,
                            double Measurement::* member) {
  std::vector<double> values;
  for (const Record* const record : replicates) {
    if (const double value = *record->timing.*member; !std::isnan(value)) values.push_back(value);
  }
  return values;
}

void absorb(Measurement& all, const Measurement& one) {
  if (all.method != one.method) all.method = "mixed";
  for (const std::int64_t sample : one.throttled_samples)
    all.throttled_samples.push_back(all.count + sample);
  all.count += one.count;
  all.other_processes = std::max(all.other_processes, one.other_processes);
  all.steady = all.steady && one.steady;
  all.settled = all.settled && one.settled;
  all.contended = all.contended || one.contended;
  all.min_ns = std::min(all.min_ns, one.min_ns);
  append(all.samples_ns, one.samples_ns);
  append(all.host_samples_ns, one.host_samples_ns);
}

}  // namespace

Record merge_replicates(const std::vector<const Record*>& replicates) {
  const auto badness = [](const Record* record) {
    return (is_fault(record->outcome) ? 1 : 0) + (valid_timing(*record) == nullptr ? 1 : 0);
  };
  Record merged = **std::ranges::max_element(replicates, {}, badness);
  if (valid_timing(merged) == nullptr) return merged;

  Measurement& all = *merged.timing;
  for (std::size_t i = 1; i < replicates.size(); ++i) {
    absorb(all, *replicates[i]->timing);
    merged.checked = merged.checked && replicates[i]->checked;
    merged.error = std::fmax(merged.error, replicates[i]->error);
  }
  const std::vector<double> medians = collect(replicates, &Measurement::median_ns);
  all.replicates = std::ssize(replicates);
  all.median_ns = median(medians);
  all.spread_ns =
      std::fmax(median(collect(replicates, &Measurement::spread_ns)), interquartile_range(medians));
  all.q1_ns = std::fmin(median(collect(replicates, &Measurement::q1_ns)), quartile(medians, 1));
  all.q3_ns = std::fmax(median(collect(replicates, &Measurement::q3_ns)), quartile(medians, 3));
  for (const auto member :
       {&Measurement::host_ns, &Measurement::first_call_ns, &Measurement::sm_clock_mhz}) {
    all.*member = median(collect(replicates, member));
  }
  return merged;
}

}  // namespace ksweep
