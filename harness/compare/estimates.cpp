#include "harness/compare/estimates.h"

#include <cmath>

#include "harness/core/ranges.h"

namespace ksweep::compare {
namespace {

enum class Average : std::uint8_t { median, mean };

std::vector<double> times_of(const Replicates& replicates, Average average) {
  return map_each(replicates, [average](const auto& entry) {
    const Measurement& timing = entry.second->timing.value();
    return average == Average::mean ? mean_or_median_ns(timing) : timing.median_ns;
  });
}

/// Arms that two commands timed never took turns, so their replicates do not pair up.
std::vector<double> paired_logs(const Replicates& before, const Replicates& after, Pairing pairing,
                                Average average) {
  std::vector<double> logs;
  for (const auto& [replicate, record] : after) {
    const auto other = before.find(replicate);
    if (pairing == Pairing::none || other == before.end() ||
        (pairing == Pairing::by_round && other->second->revision != record->revision))
      continue;
    const Measurement& old = other->second->timing.value();
    const Measurement& now = record->timing.value();
    logs.push_back(average == Average::mean ? log_ratio_of_means(old, now)
                                            : log_ratio(old, now, pairing == Pairing::by_round));
  }
  return logs;
}

Estimate estimate_by(Average average, Pair& pair, const Replicates& before, const Replicates& after,
                     Pairing pairing) {
  pair.before_ns = times_of(before, average);
  pair.after_ns = times_of(after, average);
  const std::vector<double> logs = paired_logs(before, after, pairing, average);
  pair.is_paired = pairing != Pairing::none &&
                   logs.size() >= std::min({before.size(), after.size(), std::size_t{2}});
  if (!pair.is_paired)
    return unpaired(map_each(pair.before_ns, log_of), map_each(pair.after_ns, log_of));
  pair.after_ns.resize(logs.size());
  for (std::size_t i = 0; i < logs.size(); ++i)
    pair.after_ns[i] = pair.before_ns[i] * std::exp(logs[i]);
  return paired(logs);
}

/// A sample holds many calls, so one slow call among them need not make it a stall. The machine's
/// noise moves means too, but not the same way in every replicate.
bool is_hidden_slowdown(const Estimate& by_median, const Estimate& by_mean) {
  constexpr double least_gap = 1.1;
  constexpr double alpha = 0.01;
  return by_mean.mean > by_median.mean + std::log(least_gap) && interval(by_mean, alpha).low > 1;
}

}  // namespace

Replicates timed_replicates(const Results& results, std::size_t index, const Options& options) {
  Replicates timed;
  for (const Record* const record : results.replicates_of(index)) {
    if (valid_timing(*record) != nullptr && record->replicate < options.replicates)
      timed[record->replicate] = record;
  }
  return timed;
}

std::vector<double> median_times(const Replicates& replicates) {
  return times_of(replicates, Average::median);
}

Estimate estimate_pair(Pair& pair, const Replicates& before, const Replicates& after,
                       Pairing pairing) {
  const Estimate by_median = estimate_by(Average::median, pair, before, after, pairing);
  if (pairing != Pairing::none && !pair.is_paired)
    pair.findings.push_back(
        finding("not interleaved", "two commands timed the arms, so they did not take turns"));
  Pair other = pair;
  const Estimate by_mean = estimate_by(Average::mean, other, before, after, pairing);
  const bool mean_counts = has_stalls(pair.before) || has_stalls(pair.after)
                               ? is_worse(by_mean, by_median)
                               : is_hidden_slowdown(by_median, by_mean);
  if (!mean_counts) return by_median;
  pair = std::move(other);
  pair.findings.push_back(finding("by mean"));
  return by_mean;
}

}  // namespace ksweep::compare
