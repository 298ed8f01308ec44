#include "harness/cases/autotuning.h"

#include <fmt/format.h>

#include "harness/cases/scenario_rules.h"

namespace ksweep::autotune {
namespace {

/// An axis that a later command added has its implied value in the earlier works.
const Work* find_work(const Autotuning& known, const Case& point) {
  auto found = std::ranges::find(known.works, point, &Work::point);
  if (found == known.works.end()) {
    found = std::ranges::find_if(
        known.works, [&](const Work& one) { return std::ranges::includes(point, one.point); });
  }
  return found == known.works.end() ? nullptr : &*found;
}

std::vector<std::string> all_labels(const Autotuning& known) {
  std::vector<std::string> labels;
  for (const Work& work : known.works) {
    for (const std::string& label : work.labels(known.kernel_keys)) add_once(labels, label);
  }
  if (std::ranges::any_of(known.works, [](const Work& one) { return !one.combinations.empty(); }))
    labels.emplace_back(all_kernels);
  return labels;
}

/// A column whose name an axis has gets an underscore.
Draws list_configurations(const Autotuning& known, std::vector<std::string> taken) {
  std::vector<std::string> names;
  for (const Candidate& one : known.candidates) {
    for (const std::string& name : keys_of(one.configuration)) add_once(names, name);
  }
  Draws listed{.axis = candidate_axis};
  for (std::string name : names) {
    while (contains(taken, name) || is_reserved_name(name)) name += '_';
    listed.columns.push_back(taken.emplace_back(name));
  }
  for (const Candidate& one : known.candidates) {
    listed.rows.push_back(map_each(names, [&](const std::string& name) {
      const Value* const value = find_value(one.configuration, name);
      return value == nullptr ? Value{""} : *value;
    }));
  }
  return listed;
}

}  // namespace

std::vector<std::string> Work::labels(const std::vector<KernelKey>& keys) const {
  std::map<std::string, int> counts;
  return map_each(launches, [&](const Launch& launch) {
    const std::string& name = keys.at(launch.kernel_key).name;
    return ++counts[name] == 1 ? name : fmt::format("{}#{}", name, counts[name]);
  });
}

std::int64_t Autotuning::add(const Candidate& candidate) {
  add_once(candidates, candidate);
  return std::ranges::find(candidates, candidate) - candidates.begin();
}

std::int64_t Autotuning::add(const Sighting& sighting) {
  const auto known = std::ranges::find_if(kernel_keys, [&](const KernelKey& one) {
    return one.digest == sighting.digest && one.key == sighting.key;
  });
  if (known != kernel_keys.end()) return known - kernel_keys.begin();
  std::string name = sighting.name;
  while (std::ranges::any_of(kernel_keys, [&](const KernelKey& one) {
    return one.name == name && one.digest != sighting.digest;
  }))
    name += '_';
  kernel_keys.push_back(
      {name, sighting.digest, sighting.device, sighting.key, sighting.sizes, sighting.has_hooks});
  return std::ssize(kernel_keys) - 1;
}

Steering Autotuning::steering(const Work& work, const std::vector<std::int64_t>& members) const {
  Steering made{.avoided = avoided};
  for (std::size_t i = 0; i < work.launches.size(); ++i) {
    const KernelKey& own = kernel_keys.at(work.launches[i].kernel_key);
    made.pins.push_back({own.digest, own.key, candidates.at(members.at(i)).configuration});
    made.has_hooks = made.has_hooks || own.has_hooks;
  }
  return made;
}

bool Autotuning::is_held_at_picks(const Work& work) const {
  return std::ranges::all_of(work.launches, [this](const Launch& one) {
    return kernel_keys.at(one.kernel_key).pick == one.held;
  });
}

bool Autotuning::is_sound() const {
  const auto is_candidate = [this](std::int64_t one) {
    return one >= 0 && one < std::ssize(candidates);
  };
  const auto is_launch = [&](const Launch& one) {
    return one.kernel_key >= 0 && one.kernel_key < std::ssize(kernel_keys) &&
           std::ranges::all_of(one.offered, is_candidate) && contains(one.offered, one.held);
  };
  const auto is_work = [&](const Work& work) {
    return std::ranges::all_of(work.launches, is_launch) && work.combinations.size() % 2 == 0 &&
           std::ranges::all_of(work.combinations, [&](std::int64_t one) {
             return is_candidate(one) && candidates[one].members.size() == work.launches.size() &&
                    std::ranges::all_of(candidates[one].members, is_candidate);
           });
  };
  return std::ranges::all_of(works, is_work) &&
         std::ranges::all_of(
             kernel_keys, [&](const KernelKey& one) { return is_candidate(one.pick.value_or(0)); });
}

Case work_point(const Grid& grid, const Case& point) {
  const Draws& draws = grid.draws();
  Case own = without(grid.expand(without(point, {kernel_axis, candidate_axis})),
                     {draws.axis, draws.weighted ? calls_column : ""});
  std::ranges::sort(own);
  return own;
}

std::optional<Trial> trial_of(const Autotuning& known, const Grid& grid, const Case& point) {
  const Work* const work = find_work(known, work_point(grid, point));
  if (work == nullptr) return std::nullopt;
  Trial trial{.work = static_cast<std::size_t>(work - known.works.data()),
              .candidate = std::get<std::int64_t>(*find_value(point, candidate_axis))};
  const std::string label = text_of(point, kernel_axis);
  if (label == all_kernels) return trial;
  const std::vector<std::string> labels = work->labels(known.kernel_keys);
  trial.launch = std::ranges::find(labels, label) - labels.begin();
  return trial.launch < labels.size() ? std::optional{trial} : std::nullopt;
}

Steering steering_for(const Autotuning& known, const Trial& trial) {
  const Work& work = known.works.at(trial.work);
  if (!trial.launch) return known.steering(work, known.candidates.at(trial.candidate).members);
  std::vector<std::int64_t> members = map_each(work.launches, &Launch::held);
  members.at(*trial.launch) = trial.candidate;
  Steering made = known.steering(work, members);
  made.pins[*trial.launch].is_tuned = true;
  return made;
}

Grid with_candidates(const Grid& works, const Autotuning& known) {
  std::vector<Dimension> axes = filter(works.dimensions(), [](const Dimension& axis) {
    return axis.name != kernel_axis && axis.name != candidate_axis;
  });
  const std::vector<std::string> labels = all_labels(known);
  axes.push_back({kernel_axis, {labels.begin(), labels.end()}});
  Dimension& numbers = axes.emplace_back(Dimension{.name = candidate_axis});
  for (std::int64_t i = 0; i < std::ssize(known.candidates); ++i) numbers.values.emplace_back(i);

  Grid grid{std::move(axes), works.constraints(), works.exclusions(), works.draws()};
  grid.list_configurations(list_configurations(known, joined(grid.names(), works.draws().columns)));
  std::vector<bool> asked(grid.size());
  for (std::size_t first = 0; first < grid.size(); first += known.candidates.size()) {
    const std::optional<Trial> trial = trial_of(known, grid, grid.at(first));
    if (!trial) continue;
    const Work& work = known.works[trial->work];
    for (const std::int64_t one :
         trial->launch ? work.launches[*trial->launch].offered : work.combinations)
      asked[first + one] = true;
  }
  grid.restrict_to(std::move(asked), {});
  return grid;
}

}  // namespace ksweep::autotune
