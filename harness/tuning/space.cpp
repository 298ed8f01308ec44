#include "harness/tuning/space.h"

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/core/record.h"

namespace ksweep::tuning {

double number_in(const Value& value) {
  if (const auto* const whole = std::get_if<std::int64_t>(&value))
    return static_cast<double>(*whole);
  const auto* const real = std::get_if<double>(&value);
  return real == nullptr ? not_a_number : *real;
}

Space::Space(const Plan& plan)
    : grid_(&plan.grid), autotuning_(plan.autotuning()), over_(plan.settings.tuning.value().over) {
  for (Cell& cell : group_along(*grid_, over_, grid_->smallest_first())) {
    const std::size_t index = grid_->first_along(over_, cell[0]);
    std::ranges::sort(cell);
    for (std::size_t& candidate : cell) candidate -= index;
    shapes_.push_back({.index = index, .candidates = cell, .baseline = cell[0]});
    if (autotuning_ != nullptr) describe_launch(shapes_.back());
  }
  std::map<std::size_t, std::size_t> left_out;
  for (std::size_t index = 0; index < grid_->size(); ++index) {
    if (grid_->is_left_out(index)) ++left_out[grid_->first_along(over_, index)];
  }
  for (Shape& shape : shapes_) shape.left_out = value_or(left_out, shape.index);
}

void Space::describe_launch(Shape& shape) const {
  autotune::Trial trial = trial_of(*autotuning_, *grid_, grid_->at(shape.index)).value();
  const autotune::Work& work = autotuning_->works[trial.work];
  if (trial.launch) {
    trial.candidate = work.launches[*trial.launch].held;
    shape.family = work.launches[*trial.launch].kernel_key;
  } else {
    trial.candidate = work.combinations.at(work.combinations.size() - 2);
    shape.family = autotuning_->kernel_keys.size() + trial.work;
  }
  shape.baseline = numbered(trial.candidate);
  shape.trial = trial;
}

std::int64_t Space::number_of(Candidate candidate) const {
  return std::get<std::int64_t>(*find_value(grid_->at(candidate), autotune::candidate_axis));
}

Candidate Space::numbered(std::int64_t number) const {
  Case point = without(grid_->at(0), over_);
  point.emplace_back(autotune::candidate_axis, number);
  return grid_->index_of(point).value();
}

Case Space::sizes_of(const Shape& shape) const {
  return grid_->expand(without(grid_->at(shape.index), over_));
}

Case Space::values_of(Candidate candidate) const {
  if (autotuning_ != nullptr) return autotuning_->candidates.at(number_of(candidate)).configuration;
  const Case point = grid_->at(candidate);
  const std::vector<std::string> foreign = grid_->foreign_axes(point);
  Case values;
  for (const std::string& name : over_) {
    if (!contains(foreign, name) || !contains(over_, "impl"))
      values.emplace_back(name, *find_value(point, name));
  }
  return grid_->expand(std::move(values));
}

std::vector<Candidate> Space::neighbours(Candidate candidate) const {
  std::vector<Candidate> found;
  std::size_t stride = grid_->size();
  for (const Dimension& axis : grid_->dimensions()) {
    const std::size_t count = axis.values.size();
    stride /= count;
    if (!contains(over_, axis.name)) continue;
    const std::size_t own = candidate / stride % count;
    const std::size_t reach = std::isnan(number_in(axis.values[0])) ? 16 : 1;
    for (std::size_t i = own - std::min(own, reach); i < std::min(count, own + reach + 1); ++i) {
      if (i != own)
        found.push_back(grid_->representative(candidate - (own * stride) + (i * stride)));
    }
  }
  return found;
}

double Space::distance(const Shape& one, const Shape& other) const {
  const Case first = sizes_of(one);
  const Case second = sizes_of(other);
  double sum = 0;
  for (std::size_t i = 0; i < first.size(); ++i) {
    if (first[i] == second[i] || first[i].first == grid_->draws().axis) continue;
    const double apart =
        std::abs(std::log(number_in(first[i].second) / number_in(second[i].second)));
    sum += std::isfinite(apart) ? apart : 10;
  }
  return sum;
}

}  // namespace ksweep::tuning
