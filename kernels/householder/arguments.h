#pragma once

#include <ATen/core/Tensor.h>

namespace ksweep::kernels {

inline void check_arguments(const at::Tensor& vectors, const at::Tensor& tau) {
  TORCH_CHECK(vectors.dim() >= 2 && vectors.sym_size(-1) <= vectors.sym_size(-2),
              "householder_product: input must be ... x d x r with r <= d, not ",
              vectors.sym_sizes());
  const std::size_t batch = vectors.dim() - 2;
  TORCH_CHECK(tau.dim() + 1 == vectors.dim() &&
                  tau.sym_sizes().slice(0, batch) == vectors.sym_sizes().slice(0, batch) &&
                  tau.sym_size(-1) <= vectors.sym_size(-1),
              "householder_product: tau must be ... x k with k <= r for the input ",
              vectors.sym_sizes(), ", not ", tau.sym_sizes());
  const at::ScalarType real = c10::toRealValueType(vectors.scalar_type());
  TORCH_CHECK(real == at::kFloat || real == at::kDouble,
              "householder_product: input must be float32, float64, complex64 or complex128, not ",
              vectors.dtype());
  TORCH_CHECK(tau.dtype() == vectors.dtype() && tau.device() == vectors.device(),
              "householder_product: tau must have the dtype and the device of input");
}

}  // namespace ksweep::kernels
