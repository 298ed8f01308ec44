#include "harness/export/exports.h"

#include "harness/core/ranges.h"
#include "harness/tuning/kernel_winners.h"

namespace ksweep {
namespace {

using namespace tuning;

Json encode_rule(const Rule& rule, const Space& space) {
  Json tests = Json::array();
  for (const Test& test : rule.tests)
    tests.push_back({{"axis", test.axis}, {test.is_equality() ? "equals" : "at_most", test.value}});
  return {{"when", tests}, {"choose", space.values_of(rule.candidate)}};
}

Json encode_gain(const Ratio& ratio, double effect) {
  if (std::isnan(ratio.value)) return {};
  return {{"speedup", ratio.value},
          {"low", ratio.low},
          {"high", ratio.high},
          {"tied", !is_gain(ratio, effect) && !is_gain(ratio.inverse(), effect)}};
}

Json encode_shape(const Verdicts& verdicts, std::size_t place, const Space& space, double effect) {
  const Confirmed& shape = verdicts.shapes[place];
  Json json{{"shape", space.sizes_of(*shape.shape)}, {"winner", nullptr}};
  const std::optional<Candidate>& winner = verdicts.winners[place];
  if (!winner) return json;
  const Record& record = shape.finalists.at(*winner);
  std::vector<Candidate> tied = shape.tied;
  std::erase(tied, *winner);
  json.update(
      {{"winner", space.values_of(*winner)},
       {"index", shape.shape->index + *winner},
       {"time_ms", record.timing->median_ns / 1e6},
       {"regret", shape.shape->left_out > 0 ? Json() : Json(shape.regret(*winner))},
       {"tied", map_each(tied, [&](Candidate one) { return space.values_of(one); })},
       {"over_baseline", encode_gain(gain_over(verdicts, place, shape.shape->baseline), effect)},
       {"over_best_single", encode_gain(gain_over(verdicts, place, verdicts.best_single), effect)},
       {"checked", record.checked},
       {"doubts", doubt_codes(shape.findings(*winner))},
       {"findings", shape.findings(*winner)}});
  return json;
}

/// Whether the rules give a configuration that was wrong, crashed or raised an error there.
bool has_faulty_choice(const Results& results, const Verdicts& verdicts, std::size_t place,
                       const Space& space) {
  if (verdicts.winners[place] || verdicts.rules.empty()) return false;
  const Shape& shape = *verdicts.shapes[place].shape;
  const Candidate chosen = choose(verdicts.rules, space.sizes_of(shape));
  return std::ranges::any_of(results.replicates_of(shape.index + chosen),
                             [](const Record* one) { return is_fault(one->outcome); });
}

Json encode_crossover(const Crossover& crossover, const Verdicts& verdicts, const Space& space,
                      const std::string& axis) {
  const Confirmed& below = verdicts.shapes[crossover.below];
  return {{"axis", axis},
          {"shape", without(space.sizes_of(*below.shape), {axis})},
          {"low", size_along(space, below, axis)},
          {"high", size_along(space, verdicts.shapes[crossover.above], axis)},
          {"at", crossover.at},
          {"below", space.values_of(crossover.first)},
          {"above", space.values_of(crossover.second)}};
}

/// By digest, what the exported code needs to know each kernel again.
Json encode_kernels(const Results& results, const Verdicts& verdicts, const Space& space) {
  const std::vector<autotune::KernelKey>& keys = results.header.plan.autotuning()->kernel_keys;
  Json kernels = Json::object();
  for (std::size_t family = 0; family < keys.size(); ++family) {
    const autotune::KernelKey& own = keys[family];
    if (!kernels.contains(own.digest)) {
      kernels[own.digest] = {{"name", own.name},
                             {"device", own.device},
                             {"keys", Json::array()},
                             {"faulty", Json::array()}};
    }
    if (verdicts.by_family.contains(family)) kernels[own.digest]["keys"].push_back(own.key);
  }
  for (const Shape& shape : space.shapes()) {
    for (const Candidate candidate : shape.candidates) {
      // What only raised, or lacked memory, gave no answer and ended no process.
      const std::array harmless{Outcome::error, Outcome::oom, Outcome::skipped, Outcome::pending};
      const auto is_faulty = [&](const Record* one) {
        return !may_win(*one) && !contains(harmless, one->outcome);
      };
      if (shape.family >= keys.size() ||
          std::ranges::none_of(results.replicates_of(shape.index + candidate), is_faulty))
        continue;
      Json& faulty = kernels[keys[shape.family].digest]["faulty"];
      if (const Json values = space.values_of(candidate); !contains(faulty, values))
        faulty.push_back(values);
    }
  }
  return kernels;
}

/// Moves the shapes of all the kernels at once to a list of their own.
void add_kernels(Json& dispatch, const Results& results, const Verdicts& verdicts,
                 const Space& space) {
  const autotune::Autotuning& known = *results.header.plan.autotuning();
  const Json shapes = std::exchange(dispatch["shapes"], Json::array());
  dispatch["together"] = Json::array();
  for (std::size_t place = 0; place < shapes.size(); ++place) {
    const Shape& shape = *verdicts.shapes[place].shape;
    Json own = shapes[place];
    if (!shape.trial.value().launch) {
      own.erase("winner");
      own.erase("tied");
      if (!known.is_held_at_picks(known.works[shape.trial->work])) own["over_baseline"] = nullptr;
      if (together(shape.trial->work, verdicts, results, space))
        dispatch["together"].push_back(own);
      continue;
    }
    const std::optional<std::int64_t>& pick = known.kernel_keys[shape.family].pick;
    if (own["winner"].is_null()) own["checked"] = false;
    own["key"] = known.kernel_keys[shape.family].key;
    own["tritons_pick"] = pick ? Json(known.candidates[*pick].configuration) : Json();
    if (pick != shape.trial->candidate) own["over_baseline"] = nullptr;
    dispatch["shapes"].push_back(own);
  }
  dispatch["fail_together"] = fail_together(verdicts, results, space);
  dispatch["kernels"] = encode_kernels(results, verdicts, space);
}

/// The device, the versions, and the axes that had one value.
Json holds_for(const Results& results) {
  Json json = Json::object();
  for (const char* const key : {"device_name", "torch", "cuda", "driver", "packages", "git_commit",
                                "git_dirty", "ksweep"}) {
    if (results.header.provenance.contains(key)) json[key] = results.header.provenance.at(key);
  }
  json["axes"] = results.grid().fixed();
  return json;
}

}  // namespace

Json to_dispatch(const Results& results) {
  const Settings& settings = results.header.plan.settings;
  const Space space{results.header.plan};
  const Verdicts verdicts = judge(results, space);
  Json shapes = Json::array();
  std::size_t cases = 0;
  for (std::size_t i = 0; i < verdicts.shapes.size(); ++i) {
    shapes.push_back(encode_shape(verdicts, i, space, settings.effect));
    if (!settings.tuning->autotuning && has_faulty_choice(results, verdicts, i, space))
      shapes.back()["faulty"] = true;
    cases += verdicts.shapes[i].shape->candidates.size() + verdicts.shapes[i].shape->left_out;
  }
  add_doubts(shapes, findings_of(results));
  const Tuning& tuning = settings.tuning.value();
  Json dispatch{
      {"format", result_format},
      {"scenario", results.header.plan.scenario},
      {"holds_for", holds_for(results)},
      {"over", tuning.over},
      {"cases", cases},
      {"tried", results.records.size()},
      {"rules",
       map_each(verdicts.rules, [&](const Rule& rule) { return encode_rule(rule, space); })},
      {"best_single", verdicts.best_single ? Json(space.values_of(*verdicts.best_single)) : Json()},
      {"over_best_single", mean_gain(verdicts, verdicts.best_single, settings.effect)},
      {"crossovers", map_each(verdicts.crossovers,
                              [&](const Crossover& one) {
                                return encode_crossover(one, verdicts, space, tuning.refine);
                              })},
      {"findings", findings_of(results)},
      {"shapes", shapes}};
  if (tuning.autotuning) add_kernels(dispatch, results, verdicts, space);
  return dispatch;
}

}  // namespace ksweep
