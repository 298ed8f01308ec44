// How the replicates of a case become one record. core/figures.h names a rule for each figure.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/core/ranges.h"
#include "harness/journal/results.h"
#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

/// Each rule takes one figure of every replicate.
class Rules {
 public:
  explicit Rules(const std::vector<const Record*>& replicates)
      : timings_(map_each(replicates, [](const Record* one) { return &one->timing.value(); })),
        medians_(map_each(timings_, &Measurement::median_ns)) {}

  [[nodiscard]] auto first(auto figure) const { return timings_[0]->*figure; }
  [[nodiscard]] auto least(auto figure) const {
    return std::ranges::min(timings_, {}, figure)->*figure;
  }
  [[nodiscard]] auto most(auto figure) const {
    return std::ranges::max(timings_, {}, figure)->*figure;
  }
  [[nodiscard]] auto sum(auto figure) const {
    const auto values = map_each(timings_, figure);
    return std::reduce(values.begin(), values.end());
  }
  [[nodiscard]] std::string same_or_mixed(auto figure) const {
    return least(figure) == most(figure) ? first(figure) : "mixed";
  }
  [[nodiscard]] double middle(auto figure) const {
    return median(filter(map_each(timings_, figure), [](double one) { return !std::isnan(one); }));
  }
  /// The mean over all their calls.
  [[nodiscard]] double pooled(auto figure) const {
    double total = 0;
    double calls = 0;
    for (const Measurement* const timing : timings_) {
      const auto own = static_cast<double>(std::max<std::int64_t>(1, timing->count)) *
                       static_cast<double>(std::max<std::int64_t>(1, timing->iterations));
      total += own * timing->*figure;
      calls += own;
    }
    return total / calls;
  }

  // These take the scatter within the replicates or that between them, whichever is wider.
  [[nodiscard]] double wider_spread(auto figure) const {
    return std::fmax(middle(figure), interquartile_range(medians_));
  }
  [[nodiscard]] double lower_quartile(auto figure) const {
    return std::fmin(middle(figure), quartile(medians_, 1));
  }
  [[nodiscard]] double upper_quartile(auto figure) const {
    return std::fmax(middle(figure), quartile(medians_, 3));
  }

 private:
  std::vector<const Measurement*> timings_;
  std::vector<double> medians_;
};

Measurement merge_timings(const std::vector<const Record*>& replicates) {
  Measurement all = replicates[0]->timing.value();
  std::size_t steady = all.steady ? 1 : 0;
  for (const Record* const record : std::span{replicates}.subspan(1)) {
    const Measurement& one = record->timing.value();
    for (const std::int64_t sample : one.throttled_samples)
      all.throttled_samples.push_back(all.count + sample);
    all.count += one.count;
    steady += one.steady ? 1 : 0;
    append(all.samples_ns, one.samples_ns);
    append(all.host_samples_ns, one.host_samples_ns);
  }
  all.mostly_steady = 2 * steady > replicates.size();
  const Rules rules{replicates};
#define KSWEEP_MERGE(type, member, initial, rule, column) \
  all.member = rules.rule(&Measurement::member);
  KSWEEP_FIGURES(KSWEEP_MERGE)
#undef KSWEEP_MERGE
  return all;
}

/// Texts of one code may differ in a count or a time from one replicate to the next, so a later
/// replicate adds only the codes that are new.
void add_new_findings(Findings& all, const Findings& more) {
  append(all, filter(more,
                     [&](const Finding& one) { return !contains(all, one.code, &Finding::code); }));
}

}  // namespace

Record merge_replicates(const std::vector<const Record*>& replicates) {
  const auto badness = [](const Record* record) {
    return (is_fault(record->outcome) ? 1 : 0) + (valid_timing(*record) == nullptr ? 1 : 0);
  };
  Record merged = **std::ranges::max_element(replicates, {}, badness);
  if (valid_timing(merged) == nullptr) return merged;
  merged.timing = merge_timings(replicates);
  merged.compared_calls = 0;
  for (const Record* const record : replicates) {
    merged.compared_calls += record->compared_calls;
    if (has_finding(record->findings, "narrow reference"))
      merged.reference_dtype = record->reference_dtype;
    merged.checked = merged.checked && record->checked;
    merged.error = std::fmax(merged.error, record->error);
    add_new_findings(merged.findings, record->findings);
  }
  return merged;
}

}  // namespace ksweep
