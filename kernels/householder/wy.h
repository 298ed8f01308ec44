#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

/// The compact WY form (Schreiber and Van Loan 1989) as a UT transform (Joffrain et al. 2006),
/// arranged so that nothing divides by tau. A panel V of reflectors, with D = diag(tau), takes the
/// product C of the later panels to
///
///     C - V D Z,   where   (I + striu(V^T V D)) Z = V^T C.
///
/// These functions record no graph, and work alike on every device.
namespace ksweep::kernels::wy {

/// What backward needs.
struct Factors {
  at::Tensor v;                   ///< b x d x r, unit lower triangular.
  at::Tensor z;                   ///< b x r x r, upper triangular: each panel's Z in its rows.
  std::vector<at::Tensor> grams;  ///< Each panel's V^T V D, first panel first.
};

struct Product {
  at::Tensor q;
  Factors factors;
};

struct Gradients {
  at::Tensor vectors;
  at::Tensor tau;
};

/// Both need r >= 1.
Product forward(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t panel_width);
Gradients backward(const at::Tensor& dq, const at::Tensor& tau, const Factors& factors);

}  // namespace ksweep::kernels::wy
