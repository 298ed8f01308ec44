#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/checks.h"

namespace ksweep {

/// In float64, and zero where it is not finite.
at::Tensor magnitudes(const at::Tensor& tensor);

/// The scale against which each element's error is judged. protocol::Scaling gives the rules.
struct Scales {
  /// With only its figures about the expected tensor filled in.
  protocol::Deviation sizes;
  /// Each element's share of the whole tensor's scale, in row-major order. Undefined if all are 1.
  at::Tensor shares;
};

Scales find_scales(const at::Tensor& expected, const protocol::Allowance& allowance);

}  // namespace ksweep
