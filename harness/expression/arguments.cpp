#include "harness/expression/arguments.h"

#include <fmt/ranges.h>

#include "harness/core/case.h"
#include "harness/core/dtypes.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/layout.h"

namespace ksweep {
namespace {

using Data = std::vector<Datum>;

/// Null unless it names a dtype.
const std::string* dtype_in(const Datum& datum) {
  const auto* const text = std::get_if<std::string>(std::get_if<Value>(&datum.held));
  return text != nullptr && contains(dtype_names, *text) ? text : nullptr;
}

std::string to_descriptor(const TensorSpec& tensor, const std::string& dtype) {
  if (!contains(dtype_names, tensor.dtype))
    throw InputError("ksweep makes no tensors of {}", first_line(tensor.dtype, 40));
  std::vector<std::string> parts;
  if (tensor.fill == "randint" || tensor.fill == "full")
    parts.push_back(fmt::format("{}", tensor.low));
  if (tensor.fill == "randint") parts.push_back(fmt::format("{}", tensor.high));
  for (const std::int64_t size : tensor.sizes) parts.push_back(std::to_string(size));
  if (const auto& sparsity = tensor.sparsity) {
    parts.push_back(fmt::format("nnz={}, sparse_dim={}, coalesced={}", sparsity->nnz,
                                sparsity->sparse_dim, sparsity->coalesced ? "True" : "False"));
  } else if (!tensor.strides.empty() &&
             !with_strides(tensor.sizes, tensor.strides).strides.empty()) {
    parts.push_back(fmt::format("strides={}", tensor.strides));
  }
  // Only a floating-point tensor follows the case's dtype, since only those are recast.
  if (tensor.fill == "randint" ? tensor.dtype != "int64"
                               : tensor.dtype != dtype || !is_floating(dtype))
    parts.push_back("dtype=" + tensor.dtype);
  if (!tensor.differentiable) parts.emplace_back("requires_grad=False");
  if (tensor.on_host) parts.emplace_back("device='cpu'");
  if (tensor.pinned) parts.emplace_back("pin_memory=True");
  if (tensor.reuse_mib > 0) parts.push_back(fmt::format("reuse_mib={}", tensor.reuse_mib));
  return fmt::format("{}({})", tensor.sparsity ? "sparse" : tensor.fill, join(parts, ", "));
}

std::string to_literal(const Value& value) {
  if (const auto* const flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  const auto* const text = std::get_if<std::string>(&value);
  if (text == nullptr || contains(dtype_names, *text)) return to_text(value);
  const char quote = contains(*text, '\'') ? '"' : '\'';
  if (contains(*text, quote) || std::ranges::any_of(*text, [](unsigned char c) { return c < ' '; }))
    throw InputError("its text '{}' cannot be quoted", first_line(*text, 40));
  return quote + *text + quote;
}

}  // namespace

std::vector<TensorSpec> tensors_in(Data data) {
  std::vector<TensorSpec> tensors;
  for_each_tensor(data, [&](TensorSpec& tensor) { tensors.push_back(std::move(tensor)); });
  return tensors;
}

const Datum* find_argument(const Call& call, Parameters parameters) {
  for (const std::string_view parameter : parameters) {
    const auto found = std::ranges::find(call.arguments, parameter, &Datum::parameter);
    if (found != call.arguments.end()) return &*found;
  }
  return nullptr;
}

const TensorSpec* find_tensor(const Call& call, Parameters parameters) {
  const Datum* const datum = find_argument(call, parameters);
  return datum == nullptr ? nullptr : std::get_if<TensorSpec>(&datum->held);
}

std::vector<std::int64_t> find_integers(const Call& call, Parameters parameters) {
  std::vector<std::int64_t> numbers;
  const Datum* const datum = find_argument(call, parameters);
  if (datum == nullptr) return numbers;
  const auto* const list = std::get_if<Data>(&datum->held);
  for (const Datum& item : list == nullptr ? Data{*datum} : *list) {
    const auto* const value = std::get_if<Value>(&item.held);
    if (const auto* const whole = std::get_if<std::int64_t>(value)) numbers.push_back(*whole);
    if (const auto* const flag = std::get_if<bool>(value)) numbers.push_back(*flag ? 1 : 0);
  }
  return numbers;
}

std::int64_t find_integer(const Call& call, Parameters parameters, std::int64_t absent) {
  const std::vector<std::int64_t> numbers = find_integers(call, parameters);
  return numbers.empty() ? absent : numbers[0];
}

std::int64_t size_at(const std::vector<std::int64_t>& sizes, std::int64_t dim) {
  if (dim < -std::ssize(sizes) || dim >= std::ssize(sizes))
    throw InputError("a tensor of sizes {} has no dimension {}", sizes, dim);
  return sizes[dim < 0 ? dim + std::ssize(sizes) : dim];
}

std::string main_dtype(const Data& arguments) {
  std::vector<std::string> dtypes = map_each(tensors_in(arguments), &TensorSpec::dtype);
  for (const Datum& datum : arguments) {
    if (const std::string* const dtype = dtype_in(datum)) dtypes.push_back(*dtype);
  }
  std::erase_if(dtypes, [](const std::string& dtype) { return !contains(dtype_names, dtype); });
  const auto floating = std::ranges::find_if(dtypes, is_floating);
  if (floating != dtypes.end()) return *floating;
  return dtypes.empty() ? "float32" : dtypes[0];
}

void assign_dtype(Data& arguments, const std::string& dtype, bool recast) {
  for_each_tensor(arguments, [&](TensorSpec& tensor) {
    if (tensor.dtype.empty() || (recast && is_floating(tensor.dtype))) tensor.dtype = dtype;
  });
  for (Datum& datum : arguments) {
    const std::string* const own = dtype_in(datum);
    if (recast && own != nullptr && is_floating(*own)) datum.held = Value{dtype};
  }
}

std::string to_descriptors(const Data& arguments, const std::string& dtype) {
  std::vector<std::string> items;
  for (const Datum& datum : arguments) {
    std::string text = "None";
    if (const auto* const value = std::get_if<Value>(&datum.held)) text = to_literal(*value);
    if (const auto* const tensor = std::get_if<TensorSpec>(&datum.held))
      text = to_descriptor(*tensor, dtype);
    if (const auto* const list = std::get_if<Data>(&datum.held))
      text = "[" + to_descriptors(*list, dtype) + "]";
    items.push_back(datum.keyword.empty() ? text : datum.keyword + "=" + text);
  }
  return join(items, ", ");
}

}  // namespace ksweep
