#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"

/// Indices and signs, in which right answers may differ.
namespace ksweep {

/// What each selects from the input that `expected` selects from, if there is one. `outputs` are
/// the expected ones.
std::optional<std::pair<at::Tensor, at::Tensor>> selected_values(const at::Tensor& actual,
                                                                 const at::Tensor& expected,
                                                                 const Tensors& inputs,
                                                                 const Tensors& outputs);

/// With the signs of the expected rows or columns. What it finds is added to `seen`.
at::Tensor align_signs(const at::Tensor& actual, const at::Tensor& expected, double within,
                       protocol::Signs& seen);

}  // namespace ksweep
