#include "scenarios/matmul.h"

#include <algorithm>
#include <cmath>

namespace ksweep::scenarios {
namespace {

Workload prepare(const Params& params, Inputs& inputs) {
  const std::int64_t m = params.size("m");
  const std::int64_t k = params.size("k");
  const std::int64_t n = params.size("n");
  // Forward sums over k, and backward over m and n. A sum of t unit terms is about sqrt(t) large.
  const bool forward = params.text("pass") == "fwd";
  const double root = std::sqrt(static_cast<double>(forward ? k : std::max({m, k, n})));
  return {
      .run = [](const Tensors& in) { return in[0].mm(in[1]); },
      .inputs = {inputs.normal({m, k}), inputs.normal({k, n})},
      // Transposed, so that in float64 it is not the very call that it judges.
      .reference = [](const Tensors& in) { return in[1].t().mm(in[0].t()).t(); },
      .tolerance = {.growth = root,
                    .magnitude = std::sqrt(static_cast<double>(forward ? k : std::min({m, k, n})))},
  };
}

}  // namespace

Scenario matmul() {
  return {
      .name = "matmul",
      .summary = "torch.mm of an m x k matrix by a k x n one",
      .axes = {pass_axis(), dtype_axis(), size_axis("m", {64, 512}, "rows of the result"),
               size_axis("k", {64, 512}, "terms in each sum"),
               size_axis("n", {64, 512}, "columns of the result")},
      .prepare = prepare,
  };
}

}  // namespace ksweep::scenarios
