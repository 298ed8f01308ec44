#include "harness/worker/operator_workload.h"

#include <ATen/ops/empty_strided.h>

#include "harness/core/text.h"
#include "harness/worker/overloads.h"
#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

/// An operator with all its arguments, in which the tensors can be swapped for others.
class BoundCall {
 public:
  BoundCall(const Overload& overload, const Params& params)
      : in_place(overload.handle.schema().is_mutable()), handle_(overload.handle) {
    const at::TensorOptions options = at::device(params.device()).dtype(params.dtype());
    const std::vector<c10::Argument>& formals = handle_.schema().arguments();
    for (std::size_t i = 0; i < formals.size(); ++i) {
      const Datum* const given = overload.arguments[i];
      stack_.push_back(given == nullptr ? *formals[i].default_value()
                                        : convert(*given, formals[i], formals[i].real_type(),
                                                  options, {.argument = i}));
    }
    // A factory has no tensor to learn the case's device and dtype from.
    for (std::size_t i = 0; i < formals.size() && places_.empty(); ++i) {
      if (formals[i].name() == "device" && stack_[i].isNone()) stack_[i] = params.device();
      if (formals[i].name() == "dtype" && stack_[i].isNone()) stack_[i] = params.dtype();
    }
  }

  /// `tensors` stand where those of `inputs` did.
  Tensors operator()(const Tensors& tensors) const {
    c10::Stack stack = stack_;
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const Place& place = places_[i];
      c10::IValue& argument = stack[place.argument];
      if (place.element >= 0 && (i == 0 || places_[i - 1].argument != place.argument)) {
        argument = argument.toList().copy();
      }
      const at::Tensor tensor =
          place.constant && tensors[i].requires_grad() ? tensors[i].detach() : tensors[i];
      if (place.element < 0) {
        argument = tensor;
      } else {
        argument.toList().set(place.element, tensor);
      }
    }
    handle_.callBoxed(stack);
    Tensors outputs;
    for (c10::IValue& result : stack) {
      if (result.isTensorList()) {
        std::ranges::move(result.toTensorVector(), std::back_inserter(outputs));
      } else if (result.isTensor() && result.toTensor().defined()) {
        outputs.push_back(std::move(result).toTensor());
      }
    }
    return outputs;
  }

  Tensors inputs;
  bool in_place;

 private:
  struct Place {
    std::size_t argument = 0;
    std::int64_t element = -1;  ///< Within a list, if it is in one.
    bool constant = false;
  };

  c10::IValue convert(const Datum& datum, const c10::Argument& formal, const c10::TypePtr& type,
                      const at::TensorOptions& options, Place place) {
    if (std::holds_alternative<std::monostate>(datum.held)) return {};
    if (type->kind() == c10::TypeKind::OptionalType) {
      return convert(datum, formal, type->containedType(0), options, place);
    }
    if (type->kind() == c10::TypeKind::ListType) {
      const auto* const given = std::get_if<std::vector<Datum>>(&datum.held);
      const c10::TypePtr& element = type->containedType(0);
      c10::impl::GenericList list{element->kind() == c10::TypeKind::SymIntType ? c10::IntType::get()
                                                                               : element};
      for (const Datum& item : given != nullptr ? *given : std::vector(*formal.N(), datum)) {
        ++place.element;
        list.push_back(convert(item, formal, element, options, place));
      }
      return list;
    }
    if (const auto* const spec = std::get_if<TensorSpec>(&datum.held)) {
      place.constant = !spec->differentiable;
      places_.push_back(place);
      inputs.push_back(make_tensor(*spec, options));
      return at::Tensor{};
    }
    const auto& value = std::get<Value>(datum.held);
    if (type->kind() == c10::TypeKind::ScalarTypeType)
      return parse_dtype(std::get<std::string>(value));
    if (type->kind() == c10::TypeKind::FloatType && std::holds_alternative<std::int64_t>(value)) {
      return static_cast<double>(std::get<std::int64_t>(value));
    }
    return std::visit([](const auto& held) { return c10::IValue{held}; }, value);
  }

  c10::OperatorHandle handle_;
  c10::Stack stack_;
  std::vector<Place> places_;
};

/// The same values in another layout, so that where nothing can be widened the reference is at
/// least not the very computation that it judges.
at::Tensor rearranged(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided) return tensor;
  if (!tensor.is_contiguous()) return tensor.contiguous();
  std::vector<std::int64_t> strides;
  std::int64_t stride = tensor.dim() == 1 ? 2 : 1;
  for (const std::int64_t size : tensor.sizes())
    strides.push_back(std::exchange(stride, stride * std::max<std::int64_t>(size, 1)));
  return at::empty_strided(tensor.sizes(), strides, tensor.options()).copy_(tensor);
}

}  // namespace

void require_overload(const Call& call) { find_overload(call); }

Workload operator_workload(const Call& call, const Params& params) {
  const auto bound = std::make_shared<const BoundCall>(find_overload(call), params);
  const bool widens = std::ranges::any_of(bound->inputs, [](const at::Tensor& input) {
    return is_inexact(input) && c10::toRealValueType(input.scalar_type()) != at::kDouble;
  });
  const auto reference = [bound, widens, obstacle = call.uncheckable](Tensors inputs) {
    if (!obstacle.empty()) throw Skip{obstacle};
    if (inputs.empty()) throw Skip{"it has no input, so it could only be compared with itself"};
    if (!widens) std::ranges::transform(inputs, inputs.begin(), rearranged);
    try {
      const Tensors outputs = (*bound)(inputs);
      return outputs.empty() && bound->in_place ? inputs : outputs;
    } catch (const c10::Error& error) {
      throw Skip{"the reference failed: " + first_line(error.what_without_backtrace(), 200)};
    }
  };
  return {.run = [bound](const Tensors& inputs) { return (*bound)(inputs); },
          .inputs = bound->inputs,
          .in_place = bound->in_place,
          .reference = reference};
}

}  // namespace ksweep
