#include "harness/native/bound_call.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>

namespace ksweep::native {
namespace {

c10::OperatorHandle find_operator(const std::string& name) {
  const std::size_t dot = name.find('.');
  return c10::Dispatcher::singleton().findSchemaOrThrow(name.substr(0, dot).c_str(),
                                                        name.substr(dot + 1).c_str());
}

}  // namespace

BoundCall::BoundCall(const std::string& name, const std::vector<std::string>& keywords,
                     c10::ArrayRef<c10::IValue> values)
    : handle_(find_operator(name)) {
  const c10::FunctionSchema& schema = handle_.schema();
  const std::vector<c10::Argument>& formals = schema.arguments();
  const auto required = std::ranges::count_if(
      formals, [](const c10::Argument& formal) { return !formal.default_value(); });
  if (values.size() > formals.size() || std::ssize(values) < required) {
    throw std::invalid_argument(c10::str("the function must take the case's ", values.size(),
                                         " arguments, and is ", schema));
  }
  for (const c10::Argument& formal : formals)
    stack_.push_back(formal.default_value().value_or(c10::IValue{}));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t place = schema.argumentIndexWithName(keywords.at(i)).value_or(i);
    stack_[place] = convert(values[i], formals[place].real_type(), {.argument = place});
  }
}

c10::IValue BoundCall::convert(const c10::IValue& value, const c10::TypePtr& type, Place place) {
  if (value.isNone()) return {};
  if (type->kind() == c10::TypeKind::OptionalType)
    return convert(value, type->containedType(0), place);
  if (value.isTuple()) {
    const c10::TypePtr& element = type->containedType(0);
    c10::impl::GenericList list{element->kind() == c10::TypeKind::SymIntType ? c10::IntType::get()
                                                                             : element};
    for (const c10::IValue& item : value.toTupleRef().elements()) {
      ++place.element;
      list.push_back(convert(item, element, place));
    }
    return list;
  }
  if (value.isTensor()) {
    places_.push_back(place);
    return at::Tensor{};
  }
  const bool widens = value.isInt() && type->kind() == c10::TypeKind::FloatType;
  return widens ? c10::IValue{static_cast<double>(value.toInt())} : value;
}

Tensors BoundCall::operator()(const Tensors& tensors) const {
  c10::Stack stack = stack_;
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Place& place = places_[i];
    c10::IValue& argument = stack[place.argument];
    if (place.element >= 0 && (i == 0 || places_[i - 1].argument != place.argument))
      argument = argument.toList().copy();
    const at::Tensor& tensor = tensors[i];
    if (place.element < 0) {
      argument = tensor;
    } else {
      argument.toList().set(place.element, tensor);
    }
  }
  handle_.callBoxed(stack);
  Tensors outputs;
  for (const std::int64_t place : written) outputs.push_back(tensors[place]);
  if (!written.empty()) return outputs;
  for (c10::IValue& result : stack) {
    if (result.isTensorList()) {
      std::ranges::move(result.toTensorVector(), std::back_inserter(outputs));
    } else if (result.isTensor() && result.toTensor().defined()) {
      outputs.push_back(std::move(result).toTensor());
    } else if (returns_numbers && result.isScalar()) {
      outputs.push_back(at::scalar_tensor(result.toScalar(), result.toScalar().type()));
    }
  }
  return outputs;
}

}  // namespace ksweep::native
