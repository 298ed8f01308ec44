#include "harness/worker/overloads.h"

#include <algorithm>

#include "harness/core/case.h"
#include "harness/core/errors.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using c10::TypeKind;

bool fits_value(const Value& value, TypeKind kind) {
  if (const auto* const text = std::get_if<std::string>(&value)) {
    return kind == TypeKind::StringType ||
           (kind == TypeKind::ScalarTypeType && std::ranges::count(dtype_names, *text) > 0);
  }
  if (kind == TypeKind::NumberType) return true;
  if (std::holds_alternative<bool>(value)) return kind == TypeKind::BoolType;
  const bool whole = kind == TypeKind::IntType || kind == TypeKind::SymIntType;
  return kind == TypeKind::FloatType || (whole && std::holds_alternative<std::int64_t>(value));
}

/// `repeats` is for a type such as int[2], which one value may stand for.
bool fits(const Datum& datum, const c10::TypePtr& type, bool repeats) {
  const TypeKind kind = type->kind();
  if (kind == TypeKind::OptionalType) {
    return std::holds_alternative<std::monostate>(datum.held) ||
           fits(datum, type->containedType(0), repeats);
  }
  const auto* const value = std::get_if<Value>(&datum.held);
  if (kind == TypeKind::ListType) {
    const auto fits_element = [&](const Datum& item) {
      return fits(item, type->containedType(0), false);
    };
    const auto* const list = std::get_if<std::vector<Datum>>(&datum.held);
    return list != nullptr ? std::ranges::all_of(*list, fits_element)
                           : repeats && value != nullptr && fits_element(datum);
  }
  if (kind == TypeKind::TensorType) return std::holds_alternative<TensorSpec>(datum.held);
  return value != nullptr && fits_value(*value, kind);
}

std::optional<std::vector<const Datum*>> bind(const Call& call, const c10::FunctionSchema& schema) {
  const std::vector<c10::Argument>& formals = schema.arguments();
  std::vector<const Datum*> bound(formals.size());
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const Datum& given = call.arguments[i];
    const std::size_t place =
        given.keyword.empty()
            ? i
            : schema.argumentIndexWithName(given.keyword).value_or(formals.size());
    if (place >= formals.size() || bound[place] != nullptr ||
        (given.keyword.empty() && formals[place].kwarg_only()) ||
        !fits(given, formals[place].real_type(), formals[place].N().has_value())) {
      return std::nullopt;
    }
    bound[place] = &given;
  }
  for (std::size_t i = 0; i < formals.size(); ++i) {
    if (bound[i] == nullptr && !formals[i].default_value()) return std::nullopt;
  }
  return bound;
}

std::string describe(const Datum& datum) {
  std::string text = "None";
  if (const auto* const value = std::get_if<Value>(&datum.held)) text = to_text(*value);
  if (std::holds_alternative<TensorSpec>(datum.held)) text = "Tensor";
  if (const auto* const list = std::get_if<std::vector<Datum>>(&datum.held)) {
    std::vector<std::string> items;
    std::ranges::transform(*list, std::back_inserter(items), describe);
    text = "[" + join(items, ", ") + "]";
  }
  return datum.keyword.empty() ? text : datum.keyword + "=" + text;
}

/// Every overload of each operator, sorted by name.
const std::map<std::string, std::map<std::string, c10::OperatorHandle>>& operators() {
  static const auto all = [] {
    std::map<std::string, std::map<std::string, c10::OperatorHandle>> found;
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
      if (const auto handle = c10::Dispatcher::singleton().findSchema(name)) {
        found[name.name].emplace(name.overload_name, *handle);
      }
    }
    return found;
  }();
  return all;
}

}  // namespace

Overload find_overload(const Call& call) {
  const std::size_t dot = std::min(call.name.find('.'), call.name.size());
  const std::string name = call.name.substr(0, dot);
  const auto found = operators().find(name);
  if (found == operators().end()) {
    std::vector<std::string> known;
    for (const auto& entry : operators()) known.push_back(entry.first);
    throw InputError(unknown_name("operator", name, known));
  }
  const std::string suffix = call.name.substr(dot);
  std::string fitting;
  std::string all;
  for (const auto& [overload, handle] : found->second) {
    const std::string line = c10::str("\n  ", handle.schema());
    all += line;
    const auto bound = bind(call, handle.schema());
    if (!bound) continue;
    if (suffix.empty() || suffix == "." + (overload.empty() ? "default" : overload))
      return {handle, *bound};
    fitting += line;
  }
  const std::string arguments = describe({call.arguments});
  throw InputError(
      c10::str(call.name, " does not take (", arguments.substr(1, arguments.size() - 2), "). ",
               fitting.empty() ? "Change --args to fit one of:" + all : "These would:" + fitting));
}

}  // namespace ksweep
