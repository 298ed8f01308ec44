#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/expression/evaluate.h"

/// The arguments of an operator: `randn(m, k), randn(k, n), alpha=2`.
namespace ksweep {

/// randn, rand, randint, full, ones, zeros, posdef and sparse; and optional.
const std::map<std::string, Scope::Function>& tensor_functions();

/// Arguments that name no axis. Throws InputError.
std::vector<Datum> evaluate_descriptors(std::string_view text);

/// An axis, without defaults, for each name in an expression. One that is a tensor's size as it
/// stands is a size axis.
std::vector<Axis> axes_named_in(const Expression& expression);

}  // namespace ksweep
