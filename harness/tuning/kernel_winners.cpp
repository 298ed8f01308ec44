#include "harness/tuning/kernel_winners.h"

#include "harness/core/ranges.h"
#include "harness/journal/results.h"

namespace ksweep::tuning {
namespace {

using autotune::KernelKey;
using Family = std::vector<const Confirmed*>;

/// It must not have failed at any of the shapes that have a finalist. A tie goes to the baseline.
std::optional<Candidate> winner_of(const Family& family, const Results& results, double effect) {
  std::map<Candidate, std::vector<double>> regrets;
  for (const Confirmed* const shape : family) {
    for (const Candidate one : keys_of(shape->finalists))
      regrets[one].push_back(shape->regret(one));
  }
  std::erase_if(regrets, [&](const auto& entry) {
    return std::ranges::any_of(family, [&](const Confirmed* shape) {
      return !shape->finalists.empty() &&
             !std::ranges::all_of(results.replicates_of(shape->shape->index + entry.first),
                                  [](const Record* one) { return may_win(*one); });
    });
  });
  if (regrets.empty()) return std::nullopt;
  return std::ranges::min_element(regrets, {},
                                  [&](const auto& entry) {
                                    const auto& [candidate, own] = entry;
                                    double mean =
                                        candidate == family[0]->shape->baseline ? -effect : 0;
                                    for (const double regret : own)
                                      mean += regret / static_cast<double>(own.size());
                                    return std::pair{-std::ssize(own), mean};
                                  })
      ->first;
}

/// All of a key but its sizes. A winner says nothing of a key that differs in these.
Case constants_of(const KernelKey& one) {
  return joined({{autotune::kernel_axis, one.name}}, without(one.key, one.sizes));
}

/// The tests that tell these constants from those of the other keys.
std::vector<Test> tests_for(const KernelKey& own, const std::vector<KernelKey>& all) {
  std::vector<Test> tests;
  for (const auto& entry : constants_of(own)) {
    const auto differs = [&](const KernelKey& other) {
      return (other.name == own.name || entry.first == autotune::kernel_axis) &&
             !contains(constants_of(other), entry);
    };
    if (std::ranges::any_of(all, differs)) tests.push_back({entry.first, entry.second, true});
  }
  return tests;
}

std::vector<Rule> rules_for(const std::vector<KernelKey>& keys,
                            const std::map<std::size_t, Candidate>& winners) {
  const auto tuned = filter(keys_of(winners), [&](std::size_t one) { return one < keys.size(); });
  const auto all = map_each(tuned, [&](std::size_t one) { return keys[one]; });
  std::vector<Rule> rules;
  for (const auto& group : group_by(tuned, [&](std::size_t one) {
         return std::pair{constants_of(keys[one]), keys[one].sizes};
       })) {
    const std::vector<Example> examples = map_each(group, [&](std::size_t one) {
      return Example{only(keys[one].key, keys[one].sizes), {{winners.at(one), 0}}};
    });
    for (Rule& rule : make_rules(examples, keys[group[0]].sizes, {}, 0))
      rules.push_back({joined(tests_for(keys[group[0]], all), rule.tests), rule.candidate});
  }
  if (!rules.empty()) rules.back().tests.clear();
  return rules;
}

}  // namespace

void choose_for_each_key(Verdicts& verdicts, const Results& results, const Space& space) {
  const autotune::Autotuning& known = *results.header.plan.autotuning();
  const Family all = map_each(verdicts.shapes, [](const Confirmed& one) { return &one; });
  for (const Family& family : group_by(all, [](const auto* one) { return one->shape->family; })) {
    const autotune::Trial& trial = family[0]->shape->trial.value();
    const std::optional<Candidate> winner =
        trial.launch ? winner_of(family, results, results.header.plan.settings.effect)
                     : space.numbered(known.works[trial.work].combinations.back());
    if (winner) verdicts.by_family[family[0]->shape->family] = *winner;
  }
  for (const Confirmed& shape : verdicts.shapes) {
    const auto winner = verdicts.by_family.find(shape.shape->family);
    const bool is_confirmed =
        winner != verdicts.by_family.end() && shape.finalists.contains(winner->second);
    verdicts.winners.push_back(is_confirmed ? std::optional{winner->second} : std::nullopt);
  }
  verdicts.rules = rules_for(known.kernel_keys, verdicts.by_family);
}

std::vector<std::int64_t> winners_of(const autotune::Work& work, const Verdicts& verdicts,
                                     const Space& space) {
  std::vector<std::int64_t> winners;
  for (const autotune::Launch& launch : work.launches) {
    const auto winner = verdicts.by_family.find(launch.kernel_key);
    if (winner == verdicts.by_family.end()) return {};
    winners.push_back(space.number_of(winner->second));
  }
  return winners;
}

std::optional<std::size_t> together(std::size_t work, const Verdicts& verdicts,
                                    const Results& results, const Space& space) {
  const autotune::Autotuning& known = *results.header.plan.autotuning();
  const autotune::Work& own = known.works.at(work);
  const auto shape = std::ranges::find(verdicts.shapes, known.kernel_keys.size() + work,
                                       [](const Confirmed& one) { return one.shape->family; });
  if (shape == verdicts.shapes.end() ||
      known.candidates[own.combinations.back()].members != winners_of(own, verdicts, space))
    return std::nullopt;
  return shape - verdicts.shapes.begin();
}

bool fail_together(const Verdicts& verdicts, const Results& results, const Space& space) {
  for (std::size_t work = 0; work < results.header.plan.autotuning()->works.size(); ++work) {
    const std::optional<std::size_t> place = together(work, verdicts, results, space);
    if (!place) continue;
    const Shape& shape = *verdicts.shapes[*place].shape;
    if (!std::ranges::all_of(
            results.replicates_of(shape.index + verdicts.by_family.at(shape.family)),
            [](const Record* one) { return may_win(*one); }))
      return true;
  }
  return false;
}

}  // namespace ksweep::tuning
