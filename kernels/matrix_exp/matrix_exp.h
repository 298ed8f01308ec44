#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/matrix_exp/problem.h"

namespace ksweep::kernels {

/// The exponential of each matrix of a real ... x d x d tensor with any strides. It is the operator
/// ksweep::matrix_exp, and is differentiable to any order.
at::Tensor matrix_exp(const at::Tensor& matrices);

/// The same by one path, to test and tune the paths.
at::Tensor matrix_exp_by(const at::Tensor& matrices, exponential::Path path);

}  // namespace ksweep::kernels
