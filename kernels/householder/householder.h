#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

/// Q = H1 H2 ... Hr E, where Hi = I - tau_i v_i v_i^T and E is the first r columns of the identity.
///
/// `vectors` is b x d x r with r <= d, and `tau` is b x r, in float32 or float64 with any strides.
/// As in torch.linalg.householder_product, only the strict lower triangle of `vectors` is read, and
/// its diagonal counts as 1. Every function is differentiable by both arguments.
namespace ksweep::kernels {

/// The fastest of our paths for the shape.
at::Tensor householder_product(const at::Tensor& vectors, const at::Tensor& tau);

/// Matrix products over panels of reflectors, in memory proportional to b d r. It has a first
/// derivative only. A `panel_width` of zero chooses one by shape.
at::Tensor blocked_wy(const at::Tensor& vectors, const at::Tensor& tau,
                      std::int64_t panel_width = 0);

/// One reflector at a time, differentiated by autograd: the baseline and the reference.
at::Tensor reflect_sequentially(const at::Tensor& vectors, const at::Tensor& tau);

}  // namespace ksweep::kernels
