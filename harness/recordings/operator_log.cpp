#include "harness/recordings/operator_log.h"

#include "harness/core/dtypes.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/evaluate.h"
#include "harness/expression/layout.h"

namespace ksweep {
namespace {

using Data = std::vector<Datum>;
using enum Expression::Kind;

Datum convert(const Expression& expression);

/// T(sizes, dtype, stride=...), or ST(sizes, dtype, layout, coalesced, nnz).
TensorSpec tensor_of(const Expression& call) {
  const Data parts = map_each(call.operands, convert);
  const bool is_sparse = call.text == "ST";
  if (parts.size() < 2 || (is_sparse ? parts.size() != 5 : parts.size() > 3))
    throw InputError("its {}(...) has {}", call.text, counted(parts.size(), "argument"));
  const std::vector<std::int64_t> sizes = as_integers(parts[0], "a tensor's size");
  TensorSpec tensor = parts.size() == 3 ? with_strides(sizes, as_integers(parts[2], "a stride"))
                                        : lay_out({.sizes = sizes});
  tensor.dtype = to_text(as_value(parts[1], "a dtype"));
  if (is_sparse) {
    if (as_value(parts[2], "a layout") != Value{"sparse_coo"})
      throw InputError("of sparse tensors, ksweep makes only COO");
    tensor.sparsity = {std::ssize(sizes), as_integer(parts[4], "nnz"),
                       as_truth(parts[3], "coalesced")};
  }
  return tensor;
}

Datum convert(const Expression& expression) {
  const std::string& text = expression.text;
  if (expression.kind == name && text == "c32")
    throw InputError("ksweep makes no complex32 tensors");
  if (expression.kind == name) return {plain_dtype(text)};
  if (expression.kind == list) {
    Data items;
    for (const Expression& item : expression.operands)
      items.emplace_back(convert(item)).keyword = item.keyword;
    return {std::move(items)};
  }
  if (expression.kind == operation && text == "-" && expression.operands[1].text == "inf")
    return {"-inf"};
  if (expression.kind != call) {
    const Datum datum = evaluate(expression, {});
    const auto* const value = std::get_if<Value>(&datum.held);
    return value != nullptr && *value == Value{"torch.device('cpu')"} ? Datum{"cpu"} : datum;
  }
  if (text == "T" || text == "ST") return {tensor_of(expression)};
  if ((text == "torch.device" || text == "device" || text == "torch.Size") &&
      !expression.operands.empty())
    return {convert(expression.operands[0]).held};
  throw InputError("{}(...) is not a value of an operator log", first_line(text, 40));
}

Data arguments_of(std::string_view text) {
  const Expression whole = parse_python_values(text);
  const auto is_list = [](const Expression& one) { return one.kind == list; };
  if (whole.operands.size() != 1 || whole.operands[0].operands.size() != 2 ||
      !is_list(whole.operands[0]) || !std::ranges::all_of(whole.operands[0].operands, is_list))
    throw InputError("it is not (args, kwargs)");
  Data arguments;
  for (const Expression& part : whole.operands[0].operands)
    append(arguments, std::get<Data>(convert(part).held));
  return arguments;
}

}  // namespace

std::string logged_operator(std::string_view name) {
  std::string op = first_line(name, 200);
  if (op.starts_with("torch.ops.")) op.erase(0, 10);
  if (op.ends_with(".default")) op.resize(op.rfind('.'));
  if (const std::size_t dot = op.find('.'); dot != std::string::npos && !contains(op, ':'))
    op.replace(dot, 1, "::");
  return op;
}

ListedCall parse_logged_call(const std::string& op, std::string_view row) {
  const std::size_t comma = row.find(',');
  const std::int64_t calls = parse_integer(trim(row.substr(0, comma))).value_or(-1);
  if (comma == std::string_view::npos || !trim(row).ends_with("})")) {
    throw InputError(
        "this row does not end with '})', as if the file were cut short; restore the row, or "
        "remove it");
  }
  if (calls < 0) {
    throw InputError("the count '{}' must be a whole number from 0 up, as in cnt: 6, ((...), {{}})",
                     first_line(row.substr(0, comma), 40));
  }
  try {
    return to_listed({{op, arguments_of(row.substr(comma + 1))}, calls});
  } catch (const InputError& error) {
    return unreplayable(op, error.what(), calls);
  }
}

}  // namespace ksweep
