#pragma once

#include <ATen/core/Tensor.h>

/// The product and its gradients by any path, for b x d x r vectors. Nothing here records a graph.
namespace ksweep::kernels {

/// A positive number is the WY path, in panels of that width.
inline constexpr std::int64_t best_path = 0;
inline constexpr std::int64_t fused_path = -1;
inline constexpr std::int64_t wy_path = -2;

struct Product {
  at::Tensor q;
  at::Tensor z;  ///< b x r x r, for backward. Every path makes the same one.
};

struct Gradients {
  at::Tensor vectors;
  at::Tensor tau;
};

/// `fused_path`, or a width.
std::int64_t choose_path(const at::Tensor& vectors, std::int64_t wanted);

/// All results are contiguous.
Product forward(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t path);
Gradients backward(const at::Tensor& dq, const at::Tensor& vectors, const at::Tensor& tau,
                   const at::Tensor& z, std::int64_t path);

}  // namespace ksweep::kernels
