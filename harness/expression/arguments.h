#pragma once

#include <initializer_list>

#include "harness/core/call.h"

/// Reading and changing the arguments of a call.
namespace ksweep {

std::vector<TensorSpec> tensors_in(std::vector<Datum> data);

using Parameters = std::initializer_list<std::string_view>;

/// The argument of a bound call for the first of these parameters that has one, or null.
const Datum* find_argument(const Call& call, Parameters parameters);
/// The same if it is a tensor.
const TensorSpec* find_tensor(const Call& call, Parameters parameters);
/// Its whole numbers or bools, of which a lone one makes a list too. Empty if it has none.
std::vector<std::int64_t> find_integers(const Call& call, Parameters parameters);
std::int64_t find_integer(const Call& call, Parameters parameters, std::int64_t absent);

/// The element at that place, counted from the end if it is negative. Throws InputError.
std::int64_t size_at(const std::vector<std::int64_t>& sizes, std::int64_t dim);

/// That of the first floating-point tensor or dtype among them; or else of the first tensor or
/// dtype; or else float32.
std::string main_dtype(const std::vector<Datum>& arguments);

/// Gives every tensor without a dtype this one. With `recast`, every floating-point tensor and
/// dtype among them gets it.
void assign_dtype(std::vector<Datum>& arguments, const std::string& dtype, bool recast);

/// As --args reads them under that dtype. Throws InputError for what it cannot say.
std::string to_descriptors(const std::vector<Datum>& arguments, const std::string& dtype);

}  // namespace ksweep
