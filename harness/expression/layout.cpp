#include "harness/expression/layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {
namespace {

Layout completed(Layout layout) {
  const std::size_t rank = layout.sizes.size();
  std::vector<std::int64_t> natural(rank);
  std::iota(natural.begin(), natural.end(), 0);
  if (layout.order.empty()) layout.order = natural;
  if (layout.steps.empty()) layout.steps.assign(rank, 1);
  if (std::ranges::any_of(layout.sizes, [](std::int64_t size) { return size < 0; })) {
    throw InputError("a tensor's sizes {} must not be negative", layout.sizes);
  }
  if (!std::ranges::is_permutation(layout.order, natural)) {
    throw InputError("the order {} must rearrange {}", layout.order, natural);
  }
  if (layout.steps.size() != rank ||
      std::ranges::any_of(layout.steps, [](std::int64_t step) { return step < 1; })) {
    throw InputError("the steps {} must be {} of 1 or more", layout.steps,
                     counted(rank, "whole number"));
  }
  return layout;
}

std::vector<std::int64_t> numbers(const Case& parameters, const std::string& name, char separator) {
  const Value* const value = find_value(parameters, name);
  if (value == nullptr) throw FormatError("the draws lack " + name);
  std::vector<std::int64_t> found;
  for (const std::string& part : split(to_text(*value), separator)) {
    if (const auto number = parse_integer(part)) found.push_back(*number);
  }
  return found;
}

}  // namespace

TensorSpec lay_out(const Layout& layout) {
  TensorSpec tensor{.sizes = layout.sizes};
  const Layout whole = completed(layout);
  const Layout plain = completed({.sizes = layout.sizes});
  if (whole.order == plain.order && whole.steps == plain.steps) return tensor;
  tensor.strides.resize(whole.sizes.size());
  std::int64_t extent = 1;
  for (std::size_t i = whole.order.size(); i-- > 0;) {
    const auto axis = static_cast<std::size_t>(whole.order[i]);
    std::int64_t& stride = tensor.strides[axis];
    if (__builtin_mul_overflow(extent, whole.steps[axis], &stride) ||
        __builtin_mul_overflow(stride, std::max<std::int64_t>(whole.sizes[axis], 1), &extent)) {
      throw InputError("a tensor of sizes {} is too large to address", whole.sizes);
    }
  }
  return tensor;
}

TensorSpec with_strides(const std::vector<std::int64_t>& sizes,
                        const std::vector<std::int64_t>& strides) {
  TensorSpec tensor = lay_out({.sizes = sizes});
  if (strides.size() != sizes.size() ||
      std::ranges::any_of(strides, [](std::int64_t stride) { return stride < 0; })) {
    throw InputError("the strides {} must be {} from 0 up, one for each size", strides,
                     counted(sizes.size(), "whole number"));
  }
  double contiguous = 1;
  for (std::size_t i = sizes.size(); i-- > 0; contiguous *= static_cast<double>(sizes[i])) {
    if (static_cast<double>(strides[i]) != contiguous) tensor.strides = strides;
  }
  if (contiguous == 0) tensor.strides.clear();
  return tensor;
}

Case to_parameters(const std::string& name, const Layout& layout) {
  const Layout whole = completed(layout);
  return {{name + "_shape", fmt::format("{}", fmt::join(whole.sizes, "x"))},
          {name + "_order", fmt::format("{}", fmt::join(whole.order, ","))},
          {name + "_steps", fmt::format("{}", fmt::join(whole.steps, ","))}};
}

Layout from_parameters(const std::string& name, const Case& parameters) {
  return {.sizes = numbers(parameters, name + "_shape", 'x'),
          .order = numbers(parameters, name + "_order", ','),
          .steps = numbers(parameters, name + "_steps", ',')};
}

}  // namespace ksweep
