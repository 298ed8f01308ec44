#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/householder/path.h"

/// The product and its gradients by any path, for b x d x r vectors. Nothing here records a graph.
/// An undefined `tau` means 2 / |v|^2.
namespace ksweep::kernels {

struct Product {
  at::Tensor q;
  at::Tensor saved;  ///< b x r x r, for backward by the same path.
};

struct Gradients {
  at::Tensor vectors;
  at::Tensor tau;  ///< Undefined if tau is.
};

/// Whether the path takes the shape on the device.
bool applies(Index path, const Shape& shape, c10::Device device);

/// One fused kernel, or a width.
Index choose_path(const at::Tensor& vectors, Index wanted);

/// All results are contiguous.
Product forward(const at::Tensor& vectors, const at::Tensor& tau, Index path);
Gradients backward(const at::Tensor& dq, const at::Tensor& vectors, const at::Tensor& tau,
                   const at::Tensor& saved, Index path);

}  // namespace ksweep::kernels
