#include "harness/export/exports.h"

#include "harness/core/ranges.h"
#include "harness/tuning/verdicts.h"

namespace ksweep {
namespace {

using namespace tuning;

Json encode_rule(const Rule& rule, const Space& space) {
  Json tests = Json::array();
  for (const auto& [axis, value] : rule.tests)
    tests.push_back({{"axis", axis}, {std::isnan(number_in(value)) ? "equals" : "at_most", value}});
  return {{"when", tests}, {"choose", space.values_of(rule.candidate)}};
}

Json encode_gain(const Ratio& ratio, double effect) {
  if (std::isnan(ratio.value)) return {};
  return {{"speedup", ratio.value},
          {"low", ratio.low},
          {"high", ratio.high},
          {"tied", !is_gain(ratio, effect)}};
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
       {"over_baseline",
        encode_gain(gain_over(verdicts, place, shape.shape->candidates[0]), effect)},
       {"over_best_single", encode_gain(gain_over(verdicts, place, verdicts.best_single), effect)},
       {"checked", record.checked},
       {"doubts", doubt_codes(shape.findings(*winner))},
       {"findings", shape.findings(*winner)}});
  return json;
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
    cases += verdicts.shapes[i].shape->candidates.size() + verdicts.shapes[i].shape->left_out;
  }
  add_doubts(shapes, findings_of(results));
  const Tuning& tuning = settings.tuning.value();
  return {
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
}

}  // namespace ksweep
