#include "harness/recordings/traced_call.h"

#include <array>

#include "harness/core/dtypes.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/arguments.h"
#include "harness/expression/layout.h"

namespace ksweep {
namespace {

using Data = std::vector<Datum>;

const Json& item(const Json& list, std::size_t place) {
  static const Json absent;
  return list.is_array() && place < list.size() ? list[place] : absent;
}

Datum tensor_of(const Json& dims, const Json& strides, const std::string& dtype) {
  const auto sizes = dims.get<std::vector<std::int64_t>>();
  TensorSpec tensor = strides.is_array() && strides.size() == sizes.size()
                          ? with_strides(sizes, strides.get<std::vector<std::int64_t>>())
                          : lay_out({.sizes = sizes});
  tensor.dtype = dtype;
  return {std::move(tensor)};
}

/// "1", "1.0000000000000001e-05", "-inf" or "[True, False]".
Datum value_of(std::string_view text) {
  if (text.empty()) return {unrecorded};
  if (!text.starts_with('[') || !text.ends_with(']')) return {spelled_value(text)};
  Data items;
  for (const std::string& part : split(text.substr(1, text.size() - 2), ',')) {
    if (!part.empty()) items.push_back({spelled_value(part)});
  }
  return {std::move(items)};
}

Datum argument_of(const TracedInputs& inputs, std::size_t place) {
  const auto type = inputs.types[place].get<std::string>();
  const Json& dims = item(inputs.dims, place);
  const Json& strides = item(inputs.strides, place);
  const Json& value = item(inputs.values, place);
  if (type.empty()) return {};
  if (type == "Scalar" || type == "ScalarList" || type == "GenericList")
    return value_of(value.is_string() ? value.get<std::string>() : "");
  if (type != "TensorList") return tensor_of(dims, strides, plain_dtype(type));
  if (dims.empty()) return {unrecorded};  // The profiler leaves out lists of over 30.
  Data tensors;
  for (std::size_t i = 0; i < dims.size(); ++i)
    tensors.push_back(tensor_of(item(dims, i), item(strides, i), ""));
  return {std::move(tensors)};
}

/// In x * 2.5, the trace has the number as a tensor of the widest dtype, and without its value.
void unwrap_number(const std::string& op, Data& arguments) {
  constexpr std::array arithmetic{"add", "sub", "rsub", "mul", "div", "floor_divide", "remainder"};
  std::string name = base_name(op);
  if (name.ends_with('_')) name.pop_back();
  const auto* const other =
      arguments.size() < 2 ? nullptr : std::get_if<TensorSpec>(&arguments[1].held);
  if (other == nullptr || !other->sizes.empty() || !contains(arithmetic, name)) return;
  if (other->dtype == "float64") {
    arguments[1] = {2.0};
  } else if (other->dtype == "int64") {
    arguments[1] = {2};
  }
}

}  // namespace

ListedCall to_listed(const std::string& op, const TracedInputs& inputs,
                     const std::string& usual_dtype) try {
  Data arguments;
  for (std::size_t i = 0; inputs.types.is_array() && i < inputs.types.size(); ++i)
    arguments.push_back(decoding([&] { return argument_of(inputs, i); }));
  unwrap_number(op, arguments);
  const std::string name = base_name(op);
  // None, in the trace, may be a text or a list of optional tensors.
  if ((name.starts_with("index") || name == "_index_put_impl_" || name == "_unsafe_index") &&
      arguments.size() > 1 && std::holds_alternative<std::monostate>(arguments[1].held))
    throw InputError("a trace does not have its indices' shapes; `ksweep capture` does");
  if ((name == "div" || name == "div_") && arguments.size() == 3 && !has_tensor(arguments[2]))
    throw InputError("a trace does not have its rounding_mode; `ksweep capture` does");
  const bool has_dtype = std::ranges::any_of(
      tensors_in(arguments), [](const TensorSpec& one) { return is_floating(one.dtype); });
  assign_dtype(arguments, has_dtype ? main_dtype(arguments) : usual_dtype, /*recast=*/false);
  return to_listed({{op, std::move(arguments)}});
} catch (const Error& error) {
  return unreplayable(op, error.what(), 1);
}

}  // namespace ksweep
