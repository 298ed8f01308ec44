#include "harness/expression/descriptors.h"

#include <algorithm>

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/layout.h"

namespace ksweep {
namespace {

/// Sets `target` if that keyword was given. `convert` is one of as_integer and its kin.
bool read(const Arguments& arguments, const char* keyword, const auto& convert, auto& target) {
  const auto found = arguments.named.find(keyword);
  if (found != arguments.named.end()) target = convert(found->second, keyword);
  return found != arguments.named.end();
}

/// From the positional arguments after the first `skipped`: sizes, or a tensor to be like.
TensorSpec shaped(const Arguments& arguments, std::size_t skipped) {
  const std::vector<Datum>& given = arguments.positional;
  if (given.size() == skipped + 1) {
    if (const auto* const like = std::get_if<TensorSpec>(&given.back().held)) return *like;
  }
  Layout layout;
  for (std::size_t i = skipped; i < given.size(); ++i)
    append(layout.sizes, as_integers(given[i], "a tensor's size"));
  const bool has_order = read(arguments, "order", as_integers, layout.order);
  const bool has_steps = read(arguments, "steps", as_integers, layout.steps);
  std::vector<std::int64_t> strides;
  if (!read(arguments, "strides", as_integers, strides)) return lay_out(layout);
  if (has_order || has_steps)
    throw InputError("strides= says all that order= and steps= would; leave those out");
  return with_strides(layout.sizes, strides);
}

void read_dtype(const Arguments& arguments, TensorSpec& tensor) {
  Value dtype;
  if (!read(arguments, "dtype", as_value, dtype)) return;
  tensor.dtype = to_text(dtype);
  require_known("dtype", tensor.dtype, {dtype_names.begin(), dtype_names.end()});
}

void read_place(const Arguments& arguments, TensorSpec& tensor) {
  if (Value device; read(arguments, "device", as_value, device)) {
    if (to_text(device) != "cpu") {
      throw InputError(
          "a tensor's device can only be 'cpu', and not '{}'; leave it out for the run's device",
          first_line(to_text(device), 40));
    }
    tensor.on_host = true;
  }
  read(arguments, "pin_memory", as_truth, tensor.pinned);
  tensor.on_host = tensor.on_host || tensor.pinned;
  read(arguments, "reuse_mib", as_integer, tensor.reuse_mib);
  if (tensor.reuse_mib < 0)
    throw InputError("reuse_mib must be 0 or more, not {}", tensor.reuse_mib);
}

/// `leading` arguments come before the sizes: the bounds of randint, or the value of full.
Scope::Function dense(const std::string& fill, std::size_t leading, double constant = 0) {
  return [=](const Expression& call, const Scope& scope) -> Datum {
    const Arguments arguments =
        evaluate_arguments(call, scope,
                           {"dtype", "order", "steps", "strides", "requires_grad", "device",
                            "pin_memory", "reuse_mib"});
    if (arguments.positional.size() < leading) {
      throw InputError("write randint(LOW, HIGH, SIZE, ...) or full(VALUE, SIZE, ...)");
    }
    TensorSpec tensor = shaped(arguments, leading);
    tensor.fill = fill;
    tensor.low = leading > 0 ? as_real(arguments.positional[0], "its first argument") : constant;
    if (fill == "randint") {
      tensor.high = as_real(arguments.positional[1], "randint's upper bound");
      tensor.dtype = "int64";
      if (tensor.high <= tensor.low) throw InputError("randint's LOW must be below its HIGH");
    }
    if (const auto& sizes = tensor.sizes;
        fill == "posdef" && (sizes.size() < 2 || sizes.back() != sizes[sizes.size() - 2]))
      throw InputError("posdef() makes square matrices; write posdef(n, n) or posdef(b, n, n)");
    read_dtype(arguments, tensor);
    read(arguments, "requires_grad", as_truth, tensor.differentiable);
    read_place(arguments, tensor);
    return {std::move(tensor)};
  };
}

Datum sparse(const Expression& call, const Scope& scope) {
  const Arguments arguments =
      evaluate_arguments(call, scope, {"nnz", "sparse_dim", "coalesced", "dtype"});
  TensorSpec tensor{.sizes = shaped(arguments, 0).sizes, .fill = "rand"};
  read_dtype(arguments, tensor);
  Sparsity& sparsity = tensor.sparsity.emplace(Sparsity{.sparse_dim = std::ssize(tensor.sizes)});
  if (!read(arguments, "nnz", as_integer, sparsity.nnz))
    throw InputError("sparse() needs nnz=, its number of stored elements");
  read(arguments, "sparse_dim", as_integer, sparsity.sparse_dim);
  read(arguments, "coalesced", as_truth, sparsity.coalesced);
  if (sparsity.nnz < 0 || sparsity.sparse_dim < 1 ||
      sparsity.sparse_dim > std::ssize(tensor.sizes)) {
    throw InputError("sparse() needs nnz of 0 or more, and sparse_dim from 1 to {}",
                     tensor.sizes.size());
  }
  return {std::move(tensor)};
}

bool is_optional_axis(const Expression& call) {
  return call.kind == Expression::Kind::call && call.text == "optional" &&
         call.operands.size() == 2 && call.operands[0].kind == Expression::Kind::name;
}

/// optional(NAME, VALUE): an axis, or that value if the sweep does not give it.
Datum optional(const Expression& call, const Scope& scope) {
  if (!is_optional_axis(call)) throw InputError("write optional(AXIS, VALUE)");
  const auto given = scope.names.find(call.operands[0].text);
  return given == scope.names.end() ? evaluate(call.operands[1], scope) : given->second;
}

void collect_axes(const Expression& expression, bool is_size, std::vector<Axis>& axes) {
  if (expression.kind == Expression::Kind::name) {
    if (contains(dtype_names, expression.text)) return;
    const auto known = std::ranges::find(axes, expression.text, &Axis::name);
    Axis& axis = known == axes.end() ? axes.emplace_back(Axis{.name = expression.text}) : *known;
    if (is_size) axis = size_axis(expression.text, {}, "a tensor's size");
    return;
  }
  if (is_optional_axis(expression)) {
    const std::string& name = expression.operands[0].text;
    const Value* const absent = std::get_if<Value>(&expression.operands[1].constant.held);
    if (!contains(axes, name, &Axis::name)) {
      axes.push_back(
          {.name = name,
           .kind = std::get_if<bool>(absent) != nullptr ? Axis::Kind::flag : Axis::Kind::any,
           .optional = true,
           .help = absent == nullptr ? "" : to_text(*absent) + " if not given"});
    }
    return collect_axes(expression.operands[1], is_size, axes);
  }
  const bool makes_tensor =
      expression.kind == Expression::Kind::call && tensor_functions().contains(expression.text);
  const std::size_t leading =
      expression.text == "randint" ? 2 : (expression.text == "full" ? 1 : 0);
  for (std::size_t i = 0; i < expression.operands.size(); ++i) {
    const Expression& operand = expression.operands[i];
    const bool in_sizes = makes_tensor ? operand.keyword.empty() && i >= leading
                                       : is_size && expression.kind == Expression::Kind::list;
    collect_axes(operand, in_sizes, axes);
  }
}

}  // namespace

const std::map<std::string, Scope::Function>& tensor_functions() {
  static const std::map<std::string, Scope::Function> functions{{"randn", dense("randn", 0)},
                                                                {"rand", dense("rand", 0)},
                                                                {"randint", dense("randint", 2)},
                                                                {"full", dense("full", 1)},
                                                                {"ones", dense("full", 0, 1)},
                                                                {"zeros", dense("full", 0, 0)},
                                                                {"posdef", dense("posdef", 0)},
                                                                {"sparse", sparse},
                                                                {"optional", optional}};
  return functions;
}

std::vector<Datum> evaluate_descriptors(std::string_view text) {
  return std::get<std::vector<Datum>>(
      evaluate(parse_arguments(text), {.functions = &tensor_functions()}).held);
}

std::vector<Axis> axes_named_in(const Expression& expression) {
  std::vector<Axis> axes;
  collect_axes(expression, false, axes);
  return axes;
}

}  // namespace ksweep
