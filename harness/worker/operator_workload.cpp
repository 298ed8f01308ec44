#include "harness/worker/operator_workload.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/scalar_tensor.h>

#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

c10::IValue named(const std::string& text, c10::TypeKind kind) {
  static const std::map<std::string, c10::IValue> constants{
      {"strided", at::kStrided},
      {"sparse_coo", at::kSparse},
      {"sparse_csr", at::kSparseCsr},
      {"contiguous_format", at::MemoryFormat::Contiguous},
      {"preserve_format", at::MemoryFormat::Preserve},
      {"channels_last", at::MemoryFormat::ChannelsLast},
      {"channels_last_3d", at::MemoryFormat::ChannelsLast3d}};
  if (kind == c10::TypeKind::StringType) return text;
  if (kind == c10::TypeKind::ScalarTypeType) return parse_dtype(text);
  if (kind == c10::TypeKind::DeviceObjType) return at::Device{text};
  return constants.contains(text) ? constants.at(text) : c10::IValue{std::stod(text)};
}

/// An operator with all its arguments, in which the tensors can be swapped for others.
class BoundCall {
 public:
  BoundCall(const c10::OperatorHandle& handle, const std::vector<Datum>& given,
            const Params& params)
      : in_place(handle.schema().is_mutable()), handle_(handle) {
    const at::TensorOptions options = at::device(params.device()).dtype(params.dtype());
    const std::vector<c10::Argument>& formals = handle.schema().arguments();
    for (const c10::Argument& formal : formals)
      stack_.push_back(formal.default_value().value_or(c10::IValue{}));
    for (std::size_t i = 0; i < given.size(); ++i) {
      const std::size_t place = handle.schema().argumentIndexWithName(given[i].keyword).value_or(i);
      stack_.at(place) =
          convert(given[i], formals[place].real_type(), options, {.argument = place});
    }
  }

  /// `tensors` stand where those of `inputs` did.
  Tensors operator()(const Tensors& tensors, bool with_numbers) const {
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
      } else if (with_numbers && result.isScalar()) {
        outputs.push_back(at::scalar_tensor(result.toScalar(), result.toScalar().type()));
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

  c10::IValue convert(const Datum& datum, const c10::TypePtr& type,
                      const at::TensorOptions& options, Place place) {
    if (std::holds_alternative<std::monostate>(datum.held)) return {};
    if (type->kind() == c10::TypeKind::OptionalType)
      return convert(datum, type->containedType(0), options, place);
    if (const auto* const items = std::get_if<std::vector<Datum>>(&datum.held)) {
      const c10::TypePtr& element = type->containedType(0);
      c10::impl::GenericList list{element->kind() == c10::TypeKind::SymIntType ? c10::IntType::get()
                                                                               : element};
      for (const Datum& item : *items) {
        ++place.element;
        list.push_back(convert(item, element, options, place));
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
    if (const auto* const text = std::get_if<std::string>(&value))
      return named(*text, type->kind());
    return std::visit([](const auto& held) { return c10::IValue{held}; }, value);
  }

  c10::OperatorHandle handle_;
  c10::Stack stack_;
  std::vector<Place> places_;
};

/// Of two matrices, their scales, and perhaps a bias.
at::Tensor scaled_mm(const Tensors& in) {
  const at::Tensor product =
      in.at(0).to(at::kDouble).mul(in.at(2)).mm(in[1].to(at::kDouble).mul(in.at(3)));
  return in.size() > 4 ? product.add(in[4]) : product;
}

}  // namespace

protocol::Overloads list_overloads(const std::string& name) {
  protocol::Overloads found;
  for (const c10::OperatorName& known : c10::Dispatcher::singleton().getAllOpNames()) {
    found.operators.push_back(known.name);
    const auto handle =
        known.name == name ? c10::Dispatcher::singleton().findSchema(known) : std::nullopt;
    if (handle) found.schemas.push_back(c10::str(handle->schema()));
  }
  if (!found.schemas.empty()) found.operators.clear();
  for (const auto& entry : c10::getStringToDtypeMap()) found.dtypes.push_back(entry.first);
  return found;
}

bool has_float64_kernel(const Call& call) { return !call.name.starts_with("aten::_scaled_mm."); }

Workload operator_workload(const Call& call, const Params& params) {
  const std::size_t dot = call.name.find('.');
  const auto bound = std::make_shared<const BoundCall>(
      c10::Dispatcher::singleton().findSchemaOrThrow(call.name.substr(0, dot).c_str(),
                                                     call.name.substr(dot + 1).c_str()),
      call.arguments, params);
  return {.run = [bound](const Tensors& inputs) { return (*bound)(inputs, false); },
          .inputs = bound->inputs,
          .in_place = bound->in_place,
          .reference = has_float64_kernel(call) ? Function{[bound](const Tensors& inputs) {
            return (*bound)(inputs, true);
          }}
                                                : Function{scaled_mm}};
}

}  // namespace ksweep
