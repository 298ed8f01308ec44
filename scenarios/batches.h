#pragma once

#include <ksweep/scenario.h>

#include <algorithm>

namespace ksweep::scenarios {

/// How many matrices of a batch to widen to float64 at a time: few enough to stay in a CPU's cache,
/// and on a GPU enough to be worth the launches.
inline std::int64_t matrices_at_a_time(const at::Tensor& batch) {
  const std::int64_t elements = batch.is_cpu() ? 1 << 19 : 1 << 26;
  return std::max<std::int64_t>(1, elements / (batch.size(1) * batch.size(2)));
}

}  // namespace ksweep::scenarios
