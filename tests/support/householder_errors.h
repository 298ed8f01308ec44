#pragma once

#include <functional>

#include "kernels/householder/problem.h"

namespace ksweep::testing {

template <typename T>
using HouseholderKernel = std::function<void(const kernels::Problem<T>&, kernels::Direction)>;

struct HouseholderCase {
  kernels::Index b = 1;
  kernels::Index d = 1;
  kernels::Index r = 1;
  bool has_tau = true;
  bool column_major = false;
  double common = 0;  ///< The size of a part that all reflectors share, beside 1 for their own.
};

/// Each is the largest error against one reflector at a time in float64, over the largest element.
struct HouseholderErrors {
  double q = 0;
  double worst = 0;  ///< Of Q and the gradients.
};

/// Whatever a kernel must not read, or must write, starts as NaN.
template <typename T>
HouseholderErrors errors_of(const HouseholderKernel<T>& kernel, const HouseholderCase& given);

template <typename T>
constexpr double householder_tolerance = sizeof(T) == 4 ? 5e-6 : 1e-14;

}  // namespace ksweep::testing
