#include "harness/cases/grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "harness/core/errors.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

void check_limits(const std::vector<Dimension>& dimensions) {
  if (dimensions.size() > max_axes) {
    throw InputError("the grid has {} axes, past the limit of {}; merge some", dimensions.size(),
                     max_axes);
  }
  double cases = 1;
  std::vector<std::string> factors;
  for (const Dimension& dimension : dimensions) {
    cases *= static_cast<double>(dimension.values.size());
    if (dimension.values.size() > 1) {
      factors.push_back(fmt::format("{} of {}", dimension.values.size(), dimension.name));
    }
  }
  if (cases > static_cast<double>(max_cases)) {
    throw InputError(
        "the grid has {:.0f} cases ({}), past the limit of {}; use larger steps or several runs",
        cases, join(factors, " x "), with_commas(max_cases));
  }
}

bool matches(const Exclusion& exclusion, const Case& point) {
  return std::ranges::all_of(exclusion, [&](const Dimension& wanted) {
    const Value* const value = find_value(point, wanted.name);
    return value != nullptr && contains(wanted.values, *value);
  });
}

}  // namespace

Grid::Grid(std::vector<Dimension> dimensions, std::vector<Constraint> constraints,
           std::vector<Exclusion> exclusions, Draws draws)
    : dimensions_(std::move(dimensions)),
      constraints_(std::move(constraints)),
      exclusions_(std::move(exclusions)),
      draws_(std::move(draws)),
      positions_(dimensions_.size()),
      strides_(dimensions_.size()) {
  check_limits(dimensions_);
  for (std::size_t i = dimensions_.size(); i-- > 0;) {
    has_owners_ = has_owners_ || !dimensions_[i].owners.empty();
    strides_[i] = size_;
    size_ *= dimensions_[i].values.size();
    for (const Value& value : dimensions_[i].values) {
      positions_[i].emplace(value, positions_[i].size());
    }
  }
}

std::vector<std::string> Grid::names() const { return map_each(dimensions_, &Dimension::name); }

std::vector<std::string> Grid::monotone_axes() const {
  return map_each(filter(dimensions_, &Dimension::monotone), &Dimension::name);
}

Case Grid::fixed() const {
  return filter(at(0), [this](const auto& axis) { return find(axis.first)->values.size() == 1; });
}

const Dimension* Grid::find(std::string_view name) const {
  const auto found = std::ranges::find(dimensions_, name, &Dimension::name);
  return found == dimensions_.end() ? nullptr : &*found;
}

std::size_t Grid::position(std::size_t index, std::size_t dimension) const {
  return index / strides_[dimension] % dimensions_[dimension].values.size();
}

Case Grid::at(std::size_t index) const {
  Case point;
  point.reserve(dimensions_.size());
  for (std::size_t i = 0; i < dimensions_.size(); ++i) {
    point.emplace_back(dimensions_[i].name, dimensions_[i].values[position(index, i)]);
  }
  return point;
}

std::optional<std::size_t> Grid::index_of(const Case& point) const {
  if (point.size() != dimensions_.size()) return std::nullopt;
  std::size_t index = 0;
  for (std::size_t i = 0; i < dimensions_.size(); ++i) {
    const Value* const value = find_value(point, dimensions_[i].name);
    if (value == nullptr) return std::nullopt;
    const auto found = positions_[i].find(*value);
    if (found == positions_[i].end()) return std::nullopt;
    index += found->second * strides_[i];
  }
  return index;
}

std::size_t Grid::first_along(const std::vector<std::string>& axes, std::size_t index) const {
  for (std::size_t i = 0; i < dimensions_.size(); ++i) {
    if (contains(axes, dimensions_[i].name)) index -= position(index, i) * strides_[i];
  }
  return index;
}

std::vector<std::string> Grid::foreign_axes(const Case& point) const {
  std::vector<std::string> axes;
  const Value* const impl = has_owners_ ? find_value(point, "impl") : nullptr;
  for (const Dimension& axis : dimensions_) {
    if (impl != nullptr && !axis.owners.empty() && !contains(axis.owners, to_text(*impl)))
      axes.push_back(axis.name);
  }
  return axes;
}

std::size_t Grid::representative(std::size_t index) const {
  return has_owners_ ? first_along(foreign_axes(at(index)), index) : index;
}

std::vector<std::string> Grid::with_owned(const std::string& axis) const {
  std::vector axes{axis};
  for (const Dimension& other : dimensions_) {
    if (axis == "impl" && !other.owners.empty()) axes.push_back(other.name);
  }
  return axes;
}

Case Grid::expand(Case point) const {
  for (const Draws* const listed : {&draws_, &configurations_}) {
    const auto* const row = std::get_if<std::int64_t>(find_value(point, listed->axis));
    if (row == nullptr) continue;
    const std::vector<Value>& values = listed->rows.at(static_cast<std::size_t>(*row));
    for (std::size_t i = 0; i < listed->columns.size(); ++i)
      point.emplace_back(listed->columns[i], values.at(i));
  }
  return point;
}

std::optional<std::string> Grid::rule_against(const Case& point) const {
  for (const std::string& name : foreign_axes(point)) {
    if (*find_value(point, name) != find(name)->values[0])
      return fmt::format("{} is a parameter of {}", name, join(find(name)->owners, " and "));
  }
  if (constraints_.empty() && exclusions_.empty()) return std::nullopt;
  const Case whole = expand(point);
  for (const Constraint& rule : constraints_) {
    const Value* const value = find_value(whole, rule.axis);
    const Value* const bound = find_value(whole, rule.bound);
    if (value != nullptr && bound != nullptr && *value > *bound) {
      return fmt::format("needs {} <= {}", rule.axis, rule.bound);
    }
  }
  for (const Exclusion& exclusion : exclusions_) {
    if (matches(exclusion, whole)) return "excluded by the spec";
  }
  return std::nullopt;
}

std::optional<std::string> Grid::skip_reason(const Case& point) const {
  if (auto rule = rule_against(point)) return rule;
  if (!asked_.empty() && !asked_[index_of(point).value()]) return "no command asked for it";
  return std::nullopt;
}

bool Grid::is_left_out(std::size_t index) const {
  return !offered_.empty() && !offered_[index] && !rule_against(at(index));
}

std::vector<std::size_t> Grid::by_shape() const {
  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < size_; ++index) {
    if (!skip_reason(at(index))) indices.push_back(index);
  }
  sort_by(indices, [this](std::size_t index) {
    std::size_t shape = 0;
    for (std::size_t i = 0; i < dimensions_.size(); ++i) {
      if (is_shape(dimensions_[i])) shape += position(index, i) * strides_[i];
    }
    return shape;
  });
  return indices;
}

std::vector<std::size_t> Grid::smallest_first() const {
  std::vector<std::size_t> indices = by_shape();
  sort_by(indices, [this](std::size_t index) {
    double volume = 1;
    for (std::size_t i = 0; i < dimensions_.size(); ++i) {
      const auto* const size =
          std::get_if<std::int64_t>(&dimensions_[i].values[position(index, i)]);
      if (dimensions_[i].monotone && size != nullptr) volume *= static_cast<double>(*size);
    }
    return volume;
  });
  return indices;
}

}  // namespace ksweep
