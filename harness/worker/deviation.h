#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/checks.h"

/// Reduces tensors to the numbers that the supervisor judges by.
namespace ksweep {

protocol::Description description(const at::Tensor& tensor);
protocol::StatedTolerance stated(const Tolerance& tolerance);

/// Each element's distance in float64: zero where the two are equal, and infinite where only one is
/// a number.
at::Tensor distances(const at::Tensor& actual, const at::Tensor& expected,
                     const protocol::Underflow& underflow);

/// `slack` has a distance for each element, or is undefined.
protocol::Deviation deviation(const at::Tensor& actual, const at::Tensor& expected,
                              const protocol::Allowance& allowance,
                              const protocol::Underflow& underflow, const at::Tensor& slack = {});

}  // namespace ksweep
