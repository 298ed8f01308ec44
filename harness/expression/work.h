#pragma once

#include "harness/core/call.h"

namespace ksweep {

struct Work {
  double flops = 0;
  double bytes = 0;
};

/// That of a bound call of a matrix product, a convolution or attention, in a pass; empty for any
/// other operator. `dtype` is that of the tensors which have none. docs/explanation/measuring.md
/// has the rules.
std::optional<Work> count_work(Call call, const std::string& dtype, const std::string& pass);

}  // namespace ksweep
