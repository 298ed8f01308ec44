#include "harness/tuning/confirmation.h"

#include <cmath>

#include "harness/cases/settings.h"
#include "harness/compare/estimates.h"
#include "harness/core/ranges.h"
#include "harness/journal/results.h"

namespace ksweep::tuning {
namespace {

using compare::Replicates;

Record merged(const Replicates& replicates) {
  return merge_replicates(map_each(replicates, [](auto& one) { return one.second; }));
}

/// Those that never failed, and are checked or have no check.
std::map<Candidate, Replicates> finalists_of(const Results& results, const Shape& shape,
                                             std::int64_t most) {
  std::map<Candidate, Replicates> found;
  for (const Candidate candidate : shape.candidates) {
    Replicates own;
    bool is_sound = true;
    for (const Record* const record : results.replicates_of(shape.index + candidate)) {
      const bool counts =
          record->tuning_stage == TuningStage::confirmation && record->replicate < most;
      if (counts) own[record->replicate] = record;
      is_sound = is_sound && may_win(*record);
    }
    if (is_sound && std::ssize(own) >= results.header.plan.settings.replicates)
      found[candidate] = std::move(own);
  }
  return found;
}

/// A median would hide the stalls of either, so two such finalists are compared by their means.
Estimate estimate_of(const Replicates& first, const Replicates& second) {
  const bool by_means = has_stalls(merged(first)) || has_stalls(merged(second));
  std::vector<double> logs;
  for (const auto& [replicate, record] : first) {
    if (!second.contains(replicate)) continue;
    const Measurement& one = record->timing.value();
    const Measurement& other = second.at(replicate)->timing.value();
    logs.push_back(by_means ? log_ratio_of_means(one, other) : log_ratio(one, other, true));
  }
  return paired(logs);
}

}  // namespace

bool may_win(const Record& record) {
  return valid_timing(record) != nullptr &&
         (record.tuning_stage != TuningStage::check || record.checked || has_no_check(record));
}

double Confirmed::regret(Candidate candidate) const {
  double worst = 1;
  for (const auto& [other, record] : finalists)
    worst = std::fmax(worst, ratios.at({other, candidate}).value);
  return worst - 1;
}

Findings Confirmed::findings(Candidate candidate) const {
  Findings all = findings_of(finalists.at(candidate));
  if (shape->left_out > 0) all.push_back(finding("untried"));
  return all;
}

Candidate Confirmed::fastest() const {
  return std::ranges::min(keys_of(finalists), {}, [this](Candidate one) { return regret(one); });
}

std::vector<Confirmed> confirm(const Results& results, const Space& space,
                               std::int64_t replicates) {
  const Settings& settings = results.header.plan.settings;
  std::vector<Confirmed> shapes;
  std::vector<Estimate> family;
  std::vector<std::tuple<std::size_t, Candidate, Candidate>> members;
  for (const Shape& shape : space.shapes()) {
    if (!results.begun_shapes.contains(shape.index) &&
        results.at(shape.index + shape.baseline).outcome == Outcome::skipped)
      continue;
    Confirmed& own = shapes.emplace_back(Confirmed{&shape});
    const std::map<Candidate, Replicates> finalists = finalists_of(results, shape, replicates);
    for (const auto& [candidate, records] : finalists) {
      own.finalists[candidate] = merged(records);
      own.ratios[{candidate, candidate}] = {1, 1, 1};
      for (auto other = finalists.upper_bound(candidate); other != finalists.end(); ++other) {
        family.push_back(estimate_of(records, other->second));
        members.emplace_back(shapes.size() - 1, candidate, other->first);
      }
    }
  }
  // Every two finalists are a test, and each look at the verdicts a chance to stop on a false one.
  const double alpha =
      family.empty()
          ? 0
          : corrected_alpha(family, compare::family_alpha /
                                        static_cast<double>(decision_points(settings).size()));
  for (std::size_t i = 0; i < family.size(); ++i) {
    const auto& [place, first, second] = members[i];
    const Ratio ratio = shapes[place].ratios[{first, second}] = interval(family[i], alpha);
    shapes[place].ratios[{second, first}] = ratio.inverse();
  }
  for (Confirmed& shape : shapes) {
    shape.tied = keys_of(shape.finalists);
    std::erase_if(shape.tied, [&](Candidate one) {
      return one != shape.fastest() &&
             std::ranges::any_of(keys_of(shape.finalists), [&](Candidate other) {
               return compare::judge(shape.ratios.at({other, one}), settings.effect) ==
                      compare::Verdict::slower;
             });
    });
  }
  return shapes;
}

}  // namespace ksweep::tuning
