#pragma once

#include <ksweep/scenario.h>

#include "harness/core/call.h"
#include "harness/core/record.h"

namespace ksweep {

/// By any of its names in Python.
at::ScalarType parse_dtype(const std::string& name);
std::string dtype_name(at::ScalarType type);

/// `options` has the case's dtype and device. The Python worker makes the very same tensor.
at::Tensor make_tensor(const TensorSpec& spec, const at::TensorOptions& options);

/// A copy with the same strides, gaps included, through which gradients flow.
at::Tensor strided_copy(const at::Tensor& tensor);

/// A copy in float64, or complex128. Integers stay as they are.
at::Tensor widened_copy(const at::Tensor& tensor);

/// The same values in another layout.
at::Tensor rearranged(const at::Tensor& tensor);

InputDigest digest_of(const std::vector<at::Tensor>& tensors);

/// Waits for every stream of a GPU. Code under test may read and write on any of them.
void wait_for(at::Device device);

/// Calls `action` after all earlier work has ended, and returns once its own has.
template <typename Action>
Tensors run_to_completion(at::Device device, const Action& action) {
  wait_for(device);
  Tensors results = action();
  wait_for(device);
  return results;
}

/// Copies that nothing can change later, through which gradients flow.
Tensors snapshot(const Tensors& tensors);

/// NaN is identical to itself.
bool are_identical(const at::Tensor& first, const at::Tensor& second);

/// Cut to one element along each dimension in which `like` repeats one.
at::Tensor unexpanded(at::Tensor tensor, const at::Tensor& like);

/// Standard normal values of its shape, on its device.
at::Tensor normal_like(const at::Tensor& tensor, at::ScalarType type, std::int64_t seed);

/// float64, or complex128.
at::ScalarType widest(const at::Tensor& tensor);
/// Whether it is just strided memory.
bool is_plain(const at::Tensor& tensor);
at::Tensor dense(const at::Tensor& tensor);
bool is_inexact(const at::Tensor& tensor);

}  // namespace ksweep
