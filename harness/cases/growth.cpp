#include "harness/cases/growth.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "harness/cases/jobs.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using Row = std::vector<Value>;

/// What a run must keep, by its name in messages.
std::vector<std::pair<const char*, std::string>> fixed_parts(const Plan& plan) {
  const Settings& settings = plan.settings;
  std::vector<std::string> counters = settings.counter;
  std::ranges::sort(counters);  // Their order changes no figure.
  const Script script = plan.definition.script.value_or(Script{});
  return {{"the scenario", plan.scenario},
          {"--script", to_text(plan.definition.script.has_value())},
          {"what follows --", script.arguments.empty() ? "" : fmt::format("{}", script.arguments)},
          {"--timer", join(script.timers, ",")},
          {"--reference", join(plan.definition.references, ",")},
          {"--args", plan.definition.args},
          {"flops", plan.definition.flops},
          {"bytes", plan.definition.bytes},
          {"--seed", to_text(settings.seed)},
          {"--method", method_setting(settings.method)},
          {"--against", plan.definition.against ? plan.definition.against->commit : ""},
          {"--compare", settings.compare},
          {"--check", settings.strict ? "strict" : "default"},
          {"--trace", to_text(settings.trace)},
          {"--counters", to_text(settings.counters)},
          {"--counter", join(counters, ",")},
          {"--over", settings.tuning ? join(settings.tuning->over, ",") : ""},
          {"--isolate", to_text(settings.isolate)}};
}

void compare_axes(std::vector<std::string>& found, const Plan& stored, const Plan& wanted) {
  for (const auto& [has, lacks] : {std::pair{&stored, &wanted}, std::pair{&wanted, &stored}}) {
    for (const Dimension& axis : has->grid.dimensions()) {
      const bool is_yet_to_come =
          lacks->autotuning() != nullptr &&
          (axis.name == autotune::kernel_axis || axis.name == autotune::candidate_axis);
      if (is_yet_to_come || lacks->grid.find(axis.name) != nullptr ||
          implied_value(*lacks, *has, axis.name))
        continue;
      found.push_back(fmt::format(
          fmt::runtime(has == &stored ? "axis {} was {}, now unset" : "axis {} was unset, now {}"),
          axis.name, abbreviate(axis.values)));
    }
  }
  for (const Dimension& axis : stored.grid.dimensions()) {
    const Dimension* const now = wanted.grid.find(axis.name);
    // The other impls were timed at its first value.
    if (now != nullptr &&
        (now->owners != axis.owners || (!axis.owners.empty() && now->values[0] != axis.values[0])))
      found.push_back(fmt::format("the impls of axis {}, or its first value, differ", axis.name));
  }
  const Draws& before = stored.grid.draws();
  const Draws& after = wanted.grid.draws();
  if (before.columns != after.columns || before.tensors != after.tensors ||
      before.weighted != after.weighted) {
    found.push_back(fmt::format("the drawn or listed columns were [{}], now [{}]",
                                join(before.columns, ","), join(after.columns, ",")));
  }
  if (stored.grid.constraints() != wanted.grid.constraints())
    found.emplace_back("the constraints differ");
}

/// Its file may move, and the file's contents are a source of the run.
void compare_impls(std::vector<std::string>& found, const Plan& stored, const Plan& wanted) {
  const auto code_of = [](const Plan& plan, const std::string& name) -> std::optional<std::string> {
    for (const auto& [impl, code] : plan.definition.impls) {
      if (impl != name) continue;
      return (contains(plan.definition.swaps, name) ? "a swap of " : "") +
             std::filesystem::path{code}.filename().string();
    }
    const Dimension* const impls = plan.grid.find("impl");
    if (impls != nullptr && contains(impls->values, Value{name})) return "the scenario's own";
    return std::nullopt;
  };
  const Dimension* const impls = wanted.grid.find("impl");
  for (const std::string& name : to_texts(impls == nullptr ? Row{} : impls->values)) {
    const auto before = code_of(stored, name);
    if (const auto after = code_of(wanted, name); before && after && before != after)
      found.push_back(fmt::format("impl {} was {}, now {}", name, *before, *after));
  }
}

/// In the order of `after` if that has them all. An item may occur several times.
template <typename Item, typename Key = std::identity>
std::vector<Item> unite(std::vector<Item> before, const std::vector<Item>& after, Key key = {}) {
  std::multimap<std::decay_t<std::invoke_result_t<Key, const Item&>>, std::size_t> unmatched;
  for (std::size_t i = 0; i < before.size(); ++i) unmatched.emplace(std::invoke(key, before[i]), i);
  for (const Item& item : after) {
    const auto match = unmatched.extract(std::invoke(key, item));
    (match ? before[match.mapped()] : before.emplace_back()) = item;
  }
  return unmatched.empty() ? after : before;
}

Row values_in(const Plan& plan, const Plan& other, const std::string& axis) {
  const Dimension* const own = plan.grid.find(axis);
  return own != nullptr ? own->values : Row{implied_value(plan, other, axis).value()};
}

Row unite_values(const Row& before, const Row& after) {
  Row values = unite(before, after);
  if (std::ranges::is_sorted(before) && std::ranges::is_sorted(after) &&
      std::ranges::all_of(values, [](const Value& v) { return v.index() == Value{0}.index(); }))
    std::ranges::sort(values);
  return values;
}

/// A row whose number of calls has changed is still the same case.
Row without_weight(const Draws& draws, Row row) {
  if (draws.weighted)
    row.erase(row.begin() +
              (std::ranges::find(draws.columns, calls_column) - draws.columns.begin()));
  return row;
}

/// The latest file of cases says how often each is called, so a row that it lacks is never called.
std::vector<Row> without_calls(Draws draws) {
  const auto calls = std::ranges::find(draws.columns, calls_column) - draws.columns.begin();
  for (Row& row : draws.rows) {
    if (draws.weighted) row.at(calls) = 0;
  }
  return draws.rows;
}

/// By index, the cases of a tuning that lie in the grid of either part, skipped ones included.
std::vector<bool> offered_cases(const Plan& stored, const Plan& wanted, const Plan& whole) {
  std::vector<bool> offered(whole.grid.size());
  for (const Plan* const part : {&stored, &wanted}) {
    const CaseMap cases{*part, whole};
    for (std::size_t index = 0; index < part->grid.size(); ++index) {
      if (!part->grid.is_left_out(index)) offered[cases.find(part->grid.at(index)).value()] = true;
    }
  }
  return offered;
}

Grid unite_grids(const Plan& stored, const Plan& wanted) {
  Draws draws = wanted.grid.draws();
  draws.rows = unite(without_calls(stored.grid.draws()), draws.rows,
                     [&draws](const Row& row) { return without_weight(draws, row); });
  std::vector<Dimension> axes =
      unite(stored.grid.dimensions(), wanted.grid.dimensions(), &Dimension::name);
  for (Dimension& axis : axes) {
    if (axis.name == draws.axis) {
      axis.values.clear();
      for (std::int64_t row = 0; row < std::ssize(draws.rows); ++row) axis.values.emplace_back(row);
    } else {
      axis.values =
          unite_values(values_in(stored, wanted, axis.name), values_in(wanted, stored, axis.name));
    }
  }
  return Grid{std::move(axes), wanted.grid.constraints(), {}, std::move(draws)};
}

}  // namespace

std::optional<Value> implied_value(const Plan& lacks, const Plan& has, const std::string& axis) {
  if (axis == "cache")
    return keeps_models_caches(lacks) ? std::nullopt : std::optional<Value>{"warm"};
  if (axis == "autocast" && has.definition.autocasts) return "off";
  if (axis == "impl" && !has.definition.impls.empty()) return has.definition.own_impl();
  if (has.definition.runs_users_scenario()) return std::nullopt;  // It may set the rest itself.
  if (axis == "mkldnn" || axis == "cudnn") return Value{true};
  if (axis == "tf32") return lacks.implied_tf32 ? lacks.implied_tf32 : has.implied_tf32;
  return std::nullopt;
}

std::vector<std::string> differences(const Plan& stored, const Plan& wanted) {
  std::vector<std::string> found;
  const auto before = fixed_parts(stored);
  const auto after = fixed_parts(wanted);
  const auto shown = [](const std::string& text) { return text.empty() ? "unset" : text; };
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].second == after[i].second) continue;
    found.push_back(fmt::format("{} was {}, now {}", before[i].first, shown(before[i].second),
                                shown(after[i].second)));
  }
  if (stored.scenario != wanted.scenario) return {found.at(0)};
  if (stored.definition.setup != wanted.definition.setup) found.emplace_back("--setup differs");
  const auto lacks_axes = [](const Plan& plan) {
    return plan.has_open_grid() || (plan.definition.script && plan.grid.draws().rows.empty());
  };
  if (lacks_axes(stored) || lacks_axes(wanted)) {
    if (stored.definition.environments.empty() != wanted.definition.environments.empty())
      found.emplace_back("only one of the two has the axis env");
    return found;
  }
  compare_axes(found, stored, wanted);
  compare_impls(found, stored, wanted);
  return found;
}

bool is_same_plan(const Plan& one, const Plan& other) {
  const auto free_parts = [](const Plan& plan) {
    const Definition& definition = plan.definition;
    const Settings& settings = plan.settings;
    return std::tie(plan.grid.dimensions(), plan.grid.draws(), plan.grid.exclusions(),
                    definition.what, definition.impls, definition.environments, settings.budget,
                    settings.samples, settings.memory_limit_bytes, settings.check_timeout,
                    settings.replicates, settings.max_replicates, settings.effect, settings.prune,
                    settings.tuning);
  };
  return free_parts(one) == free_parts(other) && differences(one, other).empty();
}

Plan grow(const Plan& stored, const Plan& wanted) {
  Plan whole{wanted.scenario, wanted.definition, unite_grids(stored, wanted), wanted.settings,
             stored.implied_tf32};
  Definition& definition = whole.definition;
  const auto name = &std::pair<std::string, std::string>::first;
  definition.statements = unite(stored.definition.statements, definition.statements);
  definition.environments = unite(stored.definition.environments, definition.environments, name);
  definition.impls = unite(stored.definition.impls, definition.impls, name);
  definition.swaps = unite(stored.definition.swaps, definition.swaps);
  definition.impl_parameters = unite(stored.definition.impl_parameters, definition.impl_parameters);
  definition.autocasts = definition.autocasts || stored.definition.autocasts;
  whole.settings.replicates = std::max(stored.settings.replicates, wanted.settings.replicates);

  if (whole.settings.tuning && stored.settings.tuning) {
    Row& added = whole.settings.tuning->added_sizes;
    added = unite(stored.settings.tuning->added_sizes, added);
  }

  std::vector<bool> asked(whole.grid.size());
  for (const Plan* const part : {&stored, &wanted}) {
    const CaseMap cases{*part, whole};
    for (const std::size_t index : part->grid.by_shape())
      asked[cases.find(part->grid.at(index)).value()] = true;
  }
  whole.grid.list_configurations(wanted.grid.configurations());
  whole.grid.restrict_to(std::move(asked), whole.settings.tuning && whole.autotuning() == nullptr
                                               ? offered_cases(stored, wanted, whole)
                                               : std::vector<bool>{});
  return whole;
}

CaseMap::CaseMap(const Plan& part, const Plan& whole) : part_(&part.grid), whole_(&whole.grid) {
  for (const std::string& axis : whole_->names()) {
    if (part_->find(axis) == nullptr)
      implied_.emplace_back(axis, implied_value(part, whole, axis).value());
  }
  std::multimap<Row, std::int64_t> numbers;
  for (const Row& row : whole_->draws().rows)
    numbers.emplace(without_weight(whole_->draws(), row), numbers.size());
  for (const Row& row : part_->draws().rows)
    rows_.push_back(
        numbers.extract(numbers.lower_bound(without_weight(part_->draws(), row))).mapped());
}

std::optional<std::size_t> CaseMap::find(Case point) const {
  if (!part_->index_of(point)) return std::nullopt;
  for (auto& [axis, value] : point) {
    if (axis == part_->draws().axis) value = rows_.at(std::get<std::int64_t>(value));
  }
  append(point, implied_);
  return whole_->index_of(point);
}

}  // namespace ksweep
