#include "harness/expression/overloads.h"

#include <algorithm>

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using Data = std::vector<Datum>;
using Names = std::vector<std::string>;

struct Parameter {
  std::string type;  ///< Such as "Tensor?[]" or "int[2]".
  std::string name;
  bool has_default = false;
  bool keyword_only = false;
};

/// Of "aten::sum(Tensor(a!) self, int[1]? dim=[0, 1], *, bool keepdim=False) -> Tensor".
std::vector<Parameter> parameters_of(std::string_view schema) {
  Names items(1);  // Less all that is in inner parentheses, and the brackets of defaults.
  int depth = 0;
  for (const char letter : schema.substr(schema.find('(') + 1)) {
    const bool in_default = items.back().find('=') != std::string::npos;
    if (letter == '(' || (in_default && letter == '[')) ++depth;
    if (depth == 0 && letter == ')') break;
    if (depth == 0 && letter == ',') items.emplace_back();
    if (depth == 0 && letter != ',') items.back() += letter;
    if (letter == ')' || (in_default && letter == ']')) --depth;
  }
  std::vector<Parameter> parameters;
  bool keyword_only = false;
  for (const std::string& item : items) {
    const Names words = split(trim(item.substr(0, item.find('='))), ' ');
    keyword_only = keyword_only || words[0] == "*";
    if (words.size() > 1)
      parameters.push_back(
          {words[0], words.back(), item.find('=') != std::string::npos, keyword_only});
  }
  return parameters;
}

/// Makes the value one of that type, if it can stand for one.
bool coerce(Value& value, std::string_view type, const Names& dtypes) {
  if (const auto* const text = std::get_if<std::string>(&value))
    return type == "str" || (type == "ScalarType" && contains(dtypes, *text));
  if (type == "Scalar") return true;
  if (std::holds_alternative<bool>(value)) return type == "bool";
  const auto* const whole = std::get_if<std::int64_t>(&value);
  if (whole != nullptr && type != "float") return type == "int" || type == "SymInt";
  if (whole != nullptr) value = static_cast<double>(*whole);
  return type == "float";
}

bool coerce(Datum& datum, std::string_view type, const Names& dtypes) {
  if (type.ends_with('?')) {
    return std::holds_alternative<std::monostate>(datum.held) ||
           coerce(datum, type.substr(0, type.size() - 1), dtypes);
  }
  auto* const value = std::get_if<Value>(&datum.held);
  if (const std::size_t open = type.rfind('['); open != std::string_view::npos) {
    // One value may stand for all those of a type such as int[2].
    const auto length = parse_integer(type.substr(open + 1, type.size() - open - 2));
    if (value != nullptr && length > 0 && length < 100) datum.held = Data(*length, {*value});
    auto* const list = std::get_if<Data>(&datum.held);
    return list != nullptr && std::ranges::all_of(*list, [&](Datum& item) {
             return coerce(item, type.substr(0, open), dtypes);
           });
  }
  if (type == "Tensor") return std::holds_alternative<TensorSpec>(datum.held);
  return value != nullptr && coerce(*value, type, dtypes);
}

std::string describe(const Data& data) {
  Names items;
  for (const Datum& datum : data) {
    std::string text = std::holds_alternative<TensorSpec>(datum.held) ? "Tensor" : "None";
    if (const auto* const value = std::get_if<Value>(&datum.held)) text = to_text(*value);
    if (const auto* const list = std::get_if<Data>(&datum.held)) text = "[" + describe(*list) + "]";
    items.push_back(datum.keyword.empty() ? text : datum.keyword + "=" + text);
  }
  return join(items, ", ");
}

/// Empty if the arguments do not fit.
std::optional<Data> match(const Data& given, const std::vector<Parameter>& parameters,
                          const Names& dtypes, const Placement& placement) {
  const bool is_factory = std::ranges::none_of(given, has_tensor);
  Data bound;
  std::size_t used = 0;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto& [type, name, has_default, keyword_only] = parameters[i];
    const bool positional = i < given.size() && given[i].keyword.empty() && !keyword_only;
    const auto found = positional ? given.begin() + static_cast<std::ptrdiff_t>(i)
                                  : std::ranges::find(given, name, &Datum::keyword);
    const bool is_given = found != given.end();
    Datum datum = is_given ? *found : Datum{.keyword = name};
    if (is_given ? !coerce(datum, type, dtypes) : !has_default) return std::nullopt;
    used += is_given ? 1 : 0;
    const bool placed = is_factory && (name == "device" || name == "dtype") &&
                        std::holds_alternative<std::monostate>(datum.held);
    if (placed) datum.held = Value{name == "device" ? placement.device : placement.dtype};
    if (is_given || placed) bound.push_back(std::move(datum));
  }
  return used == given.size() ? std::optional{bound} : std::nullopt;
}

}  // namespace

Call bind_overload(const Call& call, const protocol::Overloads& known, const Placement& placement) {
  const std::string name = call.name.substr(0, call.name.find('.'));
  if (known.schemas.empty()) {
    Names operators = known.operators;
    std::ranges::sort(operators);  // So that equally near names are chosen alike everywhere.
    throw InputError(unknown_name("operator", name, operators));
  }
  std::map<std::string, std::string> schemas;  // By their names, with a dot.
  for (const std::string& schema : known.schemas) {
    const std::string own = schema.substr(0, schema.find('('));
    schemas[own == name ? name + "." : own] = schema;
  }
  std::string fitting;
  std::string all;
  for (const auto& [overload, schema] : schemas) {
    all += "\n  " + schema;
    const auto bound = match(call.arguments, parameters_of(schema), known.dtypes, placement);
    if (!bound) continue;
    if (call.name == name || call.name == overload + (overload.ends_with('.') ? "default" : ""))
      return {overload, *bound};
    fitting += "\n  " + schema;
  }
  throw InputError(
      "{} does not take ({}). {}", call.name, describe(call.arguments),
      fitting.empty() ? "Change --args to fit one of:" + all : "These would:" + fitting);
}

}  // namespace ksweep
