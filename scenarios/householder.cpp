#include "scenarios/householder.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_householder_product.h>

#include "kernels/householder/householder.h"
#include "kernels/matrix_exp/matrix_exp.h"
#include "scenarios/descriptions.h"
#include "scenarios/exponential.h"

namespace ksweep::scenarios {
namespace {

at::Tensor wy(const at::Tensor& vectors, const at::Tensor& tau) {
  return kernels::blocked_wy(vectors, tau);
}

Workload prepare_householder(const Params& params, Inputs& inputs) {
  const std::string& impl = params.text("impl");
  if (impl == "ksweep") return reflect(kernels::householder_product, Tau::left_out, params, inputs);
  if (impl == "ksweep_tau")
    return reflect(kernels::householder_product, Tau::given, params, inputs);
  if (impl == "fused") {
    // Asked of an empty batch, since the real one may not fit in memory either.
    const at::Tensor shape = at::empty({0, params.size("d"), params.size("r")},
                                       at::device(params.device()).dtype(params.dtype()));
    if (!kernels::fused_applies(shape))
      throw Skip{"a matrix does not fit in shared memory, and r is over 32"};
    return reflect(kernels::fused_reflections, Tau::left_out, params, inputs);
  }
  if (impl == "wy") return reflect(wy, Tau::left_out, params, inputs);
  if (impl == "sequential")
    return reflect(kernels::reflect_sequentially, Tau::given, params, inputs);
  if (impl == "aten") return reflect(at::linalg_householder_product, Tau::given, params, inputs);
  if (impl == "ksweep_exp")
    return skew_exponential(kernels::matrix_exp, params, inputs, params.size("r"));
  return atens_skew_exponential(params, inputs, params.size("r"));
}

}  // namespace

Workload reflect(const HouseholderKernel& kernel, Tau tau, const Params& params, Inputs& inputs) {
  const at::Tensor vectors =
      inputs.normal({params.size("b"), params.size("d"), params.size("r")}).tril_(-1);
  vectors.diagonal(0, 1, 2).fill_(1);
  return {
      .run =
          [kernel, tau](const Tensors& in) {
            if (tau == Tau::left_out) return kernel(in[0], {});
            return kernel(in[0], in[0].square().sum(1).reciprocal().mul(2));
          },
      .inputs = {vectors},
      .loss = absolute_sum,
      .check = [tau](Trial& trial) { check_reflections(trial, tau); },
      .error = orthogonality_error,
  };
}

Scenario householder() {
  auto scenario = describe_householder<Scenario>();
  scenario.prepare = prepare_householder;
  return scenario;
}

}  // namespace ksweep::scenarios
