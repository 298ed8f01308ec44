#pragma once

#include "kernels/householder/paths.h"

/// The compact WY form (Schreiber and Van Loan 1989) as a UT transform (Joffrain et al. 2006),
/// arranged so that nothing divides by tau. A panel V of reflectors, with D = diag(tau), takes the
/// product C of the later panels to
///
///     C - V D Z,   where   (I + striu(V^T V D)) Z = V^T C.
///
/// These functions work alike on every device.
namespace ksweep::kernels::wy {

/// Both need r >= 1, and record no graph.
Product forward(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t panel_width);
Gradients backward(const at::Tensor& dq, const at::Tensor& vectors, const at::Tensor& tau,
                   const at::Tensor& z, std::int64_t panel_width);

/// One panel, in operators that autograd differentiates. It takes complex numbers, and any batch
/// dimensions.
at::Tensor differentiable(const at::Tensor& vectors, const at::Tensor& tau);

}  // namespace ksweep::kernels::wy
