#pragma once

#include "kernels/householder/paths.h"

/// The compact WY form (Schreiber and Van Loan 1989) as a UT transform (Joffrain et al. 2006),
/// arranged so that nothing divides by tau. A panel V of reflectors, with D = diag(tau), takes the
/// product C of the later panels to
///
///     C - V D Z,   where   (I + striu(V^T V D)) Z = V^T C.
///
/// These functions use only ATen's operators, so they work on every device. cuda/wy.h has fewer
/// launches.
namespace ksweep::kernels::wy {

/// Wider panels make better matrix products; narrower ones skip more zeros and round less.
std::int64_t choose_panel_width(std::int64_t rank);

/// Both need r >= 1, and record no graph.
Product forward(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t panel_width);
Gradients backward(const at::Tensor& dq, const at::Tensor& vectors, const at::Tensor& tau,
                   const at::Tensor& z, std::int64_t panel_width);

/// One panel, in operators that autograd differentiates. It takes complex numbers, and any batch
/// dimensions.
at::Tensor differentiable(const at::Tensor& vectors, const at::Tensor& tau);

}  // namespace ksweep::kernels::wy
