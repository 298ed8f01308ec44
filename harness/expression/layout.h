#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/core/call.h"
#include "harness/core/case.h"

namespace ksweep {

/// How a tensor lies in memory.
struct Layout {
  std::vector<std::int64_t> sizes;
  /// The dimensions from the outermost in memory to the innermost. Empty means in their order.
  std::vector<std::int64_t> order;
  /// A step of 2 takes every other element of a tensor twice as long. Empty means all 1.
  std::vector<std::int64_t> steps;
};

/// Throws InputError for a negative size, a step under 1 or an order that is no permutation.
TensorSpec lay_out(const Layout& layout);

/// Throws InputError unless there is a stride from 0 up for each size.
TensorSpec with_strides(const std::vector<std::int64_t>& sizes,
                        const std::vector<std::int64_t>& strides);

/// A drawn tensor x is saved as x_shape = "64x32", x_order = "1,0" and x_steps = "1,2".
Case to_parameters(const std::string& name, const Layout& layout);
Layout from_parameters(const std::string& name, const Case& parameters);

}  // namespace ksweep
