#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/matrix_exp/problem.h"

/// The exponential and its derivative on b x d x d tensors, below autograd.
namespace ksweep::kernels::exponential {

/// Whether a path takes matrices of this size, dtype and device.
bool applies(Path path, const at::Tensor& a);

/// How many of its squared matrices forward should save for a backward pass.
int stages_to_save(const at::Tensor& a, Path path);

/// Those of the contiguous tensor that holds Problem's `saved`.
std::array<c10::SymInt, 3> saved_sizes(const at::Tensor& a, int stages);

/// exp(a), which also fills `saved`.
at::Tensor forward(const at::Tensor& a, const at::Tensor& saved, int stages, Path path);

/// The gradient by `a`, given that by exp(a) and what forward saved.
at::Tensor backward(const at::Tensor& gradient, const at::Tensor& a, const at::Tensor& saved,
                    int stages, Path path);

}  // namespace ksweep::kernels::exponential
