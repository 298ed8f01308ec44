#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

/// Q = H1 H2 ... Hk E, where Hi = I - tau_i v_i v_i^H and E is the first r columns of the identity.
///
/// The arguments are those of torch.linalg.householder_product: `vectors` is ... x d x r and `tau`
/// is ... x k, with k <= r <= d and any strides. Only the strict lower triangle of `vectors` is
/// read, and its diagonal counts as 1. An undefined `tau` means tau_i = 2 / |v_i|^2, so that Q is
/// orthonormal. Every function is differentiable by both, to any order.
namespace ksweep::kernels {

/// The fastest of our paths for the shape. This is the operator ksweep::householder_product.
at::Tensor householder_product(const at::Tensor& vectors, const at::Tensor& tau = {});

/// By our fused kernels, which call no operator of ATen.
at::Tensor fused_reflections(const at::Tensor& vectors, const at::Tensor& tau);
/// Whether that takes these b x d x r vectors: always on the CPU, and on a GPU if a matrix fits
/// in shared memory or r is at most 32.
bool fused_applies(const at::Tensor& vectors);

/// Matrix products over panels of reflectors. A `panel_width` of zero chooses one by shape.
at::Tensor blocked_wy(const at::Tensor& vectors, const at::Tensor& tau,
                      std::int64_t panel_width = 0);

/// By one of the paths of path.h, to test and tune them.
at::Tensor product_by(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t path);

/// One reflector at a time, differentiated by autograd: the baseline and the reference. It takes
/// only real b x d x r vectors, with k = r.
at::Tensor reflect_sequentially(const at::Tensor& vectors, const at::Tensor& tau);

}  // namespace ksweep::kernels
