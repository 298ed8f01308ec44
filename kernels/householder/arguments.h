#pragma once

#include <ATen/core/Tensor.h>

namespace ksweep::kernels {

inline void check_arguments(const at::Tensor& vectors, const at::Tensor& tau) {
  TORCH_CHECK(vectors.dim() == 3 && vectors.size(2) <= vectors.size(1),
              "householder_product: vectors must be b x d x r with r <= d, not ", vectors.sizes());
  TORCH_CHECK(tau.dim() == 2 && tau.size(0) == vectors.size(0) && tau.size(1) == vectors.size(2),
              "householder_product: tau must be b x r for vectors ", vectors.sizes(), ", not ",
              tau.sizes());
  TORCH_CHECK(vectors.scalar_type() == at::kFloat || vectors.scalar_type() == at::kDouble,
              "householder_product: vectors must be float32 or float64, not ", vectors.dtype());
  TORCH_CHECK(tau.dtype() == vectors.dtype() && tau.device() == vectors.device(),
              "householder_product: tau must have the dtype and the device of vectors");
}

}  // namespace ksweep::kernels
