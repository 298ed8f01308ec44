#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/householder/problem.h"

namespace ksweep::kernels {

inline void check_arguments(const at::Tensor& vectors, const at::Tensor& tau) {
  TORCH_CHECK(vectors.dim() >= 2 && vectors.sym_size(-1) <= vectors.sym_size(-2),
              "householder_product: input must be ... x d x r with r <= d, not ",
              vectors.sym_sizes());
  const at::ScalarType real = c10::toRealValueType(vectors.scalar_type());
  TORCH_CHECK(real == at::kFloat || real == at::kDouble,
              "householder_product: input must be float32, float64, complex64 or complex128, not ",
              vectors.dtype());
  if (!tau.defined()) return;
  const std::size_t batch = vectors.dim() - 2;
  TORCH_CHECK(tau.dim() + 1 == vectors.dim() &&
                  tau.sym_sizes().slice(0, batch) == vectors.sym_sizes().slice(0, batch) &&
                  tau.sym_size(-1) <= vectors.sym_size(-1),
              "householder_product: tau must be ... x k with k <= r for the input ",
              vectors.sym_sizes(), ", not ", tau.sym_sizes());
  TORCH_CHECK(tau.dtype() == vectors.dtype() && tau.device() == vectors.device(),
              "householder_product: tau must have the dtype and the device of input");
}

/// The factor by which each column of `vectors` is shrunk, as problem.h says. It has no gradient.
inline at::Tensor shrink_factors(const at::Tensor& vectors) {
  const bool is_single = c10::toRealValueType(vectors.scalar_type()) == at::kFloat;
  const double most = is_single ? largest_element<float> : largest_element<double>;
  return vectors.detach().tril(-1).abs().amax(-2, true).clamp_min(most).div(most).reciprocal();
}

/// `tau`, or if that is undefined 2 / |v|^2, in operators that autograd differentiates.
inline at::Tensor tau_or_default(const at::Tensor& vectors, const at::Tensor& tau) {
  if (tau.defined()) return tau;
  const at::Tensor lower = vectors.tril(-1);
  return lower.mul(lower.conj()).sum(-2).add(1).reciprocal().mul(2);
}

}  // namespace ksweep::kernels
