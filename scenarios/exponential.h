#pragma once

#include <ksweep/scenario.h>

namespace ksweep::scenarios {

using Exponential = std::function<at::Tensor(const at::Tensor&)>;

/// The first `columns` columns of exp(L - L^T), for a random strictly lower b x d x d L.
Workload skew_exponential(const Exponential& exponential, const Params& params, Inputs& inputs,
                          std::int64_t columns);
/// The same by ATen, which needs a wider tolerance.
Workload atens_skew_exponential(const Params& params, Inputs& inputs, std::int64_t columns);

/// max |Q^T Q - I| of the first output, in float64.
double orthogonality_error(const Tensors& outputs);

/// The timed loss: Q.abs().sum().
at::Tensor absolute_sum(const Tensors& outputs);

Scenario matrix_exp();

}  // namespace ksweep::scenarios
