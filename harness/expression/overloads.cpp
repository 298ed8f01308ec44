#include "harness/expression/overloads.h"

#include <algorithm>

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/arguments.h"
#include "harness/expression/evaluate.h"
#include "harness/expression/valid_inputs.h"

namespace ksweep {
namespace {

using Data = std::vector<Datum>;
using Names = std::vector<std::string>;

struct Parameter {
  std::string type;  ///< Such as "Tensor?[]" or "int[2]".
  std::string name;
  std::optional<std::string> default_text;
  bool keyword_only = false;
};

/// Of "aten::sum(Tensor(a!) self, int[1]? dim=[0, 1], *, bool keepdim=False) -> Tensor".
std::vector<Parameter> parameters_of(std::string_view schema) {
  Names items(1);  // Less all that is in inner parentheses, and the lists among the defaults.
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
    if (words.size() < 2) continue;
    parameters.push_back({words[0], words.back(), std::nullopt, keyword_only});
    if (const std::size_t equals = item.find('='); equals != std::string::npos)
      parameters.back().default_text = item.substr(equals + 1);
  }
  return parameters;
}

/// The values of an enumeration, in the order of the numbers by which a profiler's trace has them.
Names names_of(std::string_view type) {
  if (type == "Layout") return {"strided", "sparse_coo", "sparse_csr"};
  if (type == "MemoryFormat")
    return {"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"};
  if (type != "ScalarType") return {};
  Names names{"uint8",   "int8",    "int16",     "int32",     "int64",      "float16",
              "float32", "float64", "complex32", "complex64", "complex128", "bool"};
  names.resize(25);
  names[15] = "bfloat16";
  names[23] = "float8_e5m2";
  names[24] = "float8_e4m3fn";
  return names;
}

/// What an argument may stand for.
struct Rules {
  const Names* dtypes;
  bool is_recorded = false;
  bool numbers_are_tensors = false;  ///< As Python's bindings allow.
};

bool is_text_of(const std::string& text, std::string_view type, const Rules& rules) {
  if (text == unrecorded && rules.is_recorded) return false;
  if (type == "Scalar" || type == "float") return text == "inf" || text == "-inf" || text == "nan";
  if (type == "Device") return text == "cpu" || text.starts_with("cuda");
  return type == "str" || contains(type == "ScalarType" ? *rules.dtypes : names_of(type), text);
}

/// Makes the value one of that type, if it can stand for one.
bool coerce(Value& value, std::string_view type, const Rules& rules) {
  if (const auto* const code = std::get_if<std::int64_t>(&value);
      rules.is_recorded && code != nullptr && *code >= 0 && *code < std::ssize(names_of(type)))
    value = std::string{names_of(type)[*code]};
  if (const auto* const text = std::get_if<std::string>(&value))
    return is_text_of(*text, type, rules);
  if (type == "Scalar") return true;
  if (std::holds_alternative<bool>(value)) return type == "bool";
  const auto* const whole = std::get_if<std::int64_t>(&value);
  if (whole != nullptr && type != "float") return type == "int" || type == "SymInt";
  if (whole != nullptr) value = static_cast<double>(*whole);
  return type == "float";
}

/// A lone number, as a tensor without dimensions.
bool wrap(Datum& datum, const Value& value) {
  if (std::holds_alternative<std::string>(value)) return false;
  const bool is_real = std::holds_alternative<double>(value);
  const char* const exact = std::holds_alternative<bool>(value) ? "bool" : "int64";
  datum.held = TensorSpec{
      .fill = "full", .low = as_real(datum, "a number"), .dtype = is_real ? "float32" : exact};
  return true;
}

bool coerce(Datum& datum, std::string_view type, const Rules& rules) {
  if (type.ends_with('?')) {
    return std::holds_alternative<std::monostate>(datum.held) ||
           coerce(datum, type.substr(0, type.size() - 1), rules);
  }
  auto* const value = std::get_if<Value>(&datum.held);
  if (const std::size_t open = type.rfind('['); open != std::string_view::npos) {
    // One value may stand for all those of a type such as int[2].
    const auto length = parse_integer(type.substr(open + 1, type.size() - open - 2));
    if (value != nullptr && length > 0 && length < 100) datum.held = Data(*length, {*value});
    auto* const list = std::get_if<Data>(&datum.held);
    return list != nullptr && std::ranges::all_of(*list, [&](Datum& item) {
             return coerce(item, type.substr(0, open), rules);
           });
  }
  if (type == "Tensor" && value != nullptr) return rules.numbers_are_tensors && wrap(datum, *value);
  if (type == "Tensor") return std::holds_alternative<TensorSpec>(datum.held);
  return value != nullptr && coerce(*value, type, rules);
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

bool is_none(const Datum& datum) { return std::holds_alternative<std::monostate>(datum.held); }

bool is_unrecorded(const Datum& datum) {
  const auto* const value = std::get_if<Value>(&datum.held);
  return value != nullptr && *value == Value{unrecorded};
}

/// A trace has no text, and an old one no numbers. A Scalar's value has no bearing on the work.
void fill_gap(Datum& datum, const Parameter& parameter, Call& call) {
  if (is_unrecorded(datum) && parameter.type.starts_with("Scalar") &&
      !parameter.type.starts_with("ScalarType")) {
    datum.held = Value{1};
  } else if (is_none(datum) && parameter.type == "str" && parameter.default_text) {
    datum.held = evaluate(parse_expression(*parameter.default_text), {}).held;
  } else {
    return;
  }
  call.assumptions.push_back(fmt::format("the file lacks its {}, for which {} is assumed",
                                         parameter.name, describe({{datum.held}})));
}

/// So that an impl need not take them, whichever kind of file the call is from.
void drop_defaults(Data& arguments, const std::vector<Parameter>& parameters) {
  for (std::size_t i = arguments.size(); i-- > 0;) {
    const Datum& datum = arguments[i];
    const auto& usual =
        std::ranges::find(parameters, datum.parameter, &Parameter::name)->default_text;
    const bool can_go = !datum.keyword.empty() || i + 1 == arguments.size();
    std::string text = usual.value_or("");
    std::erase(text, '"');
    if (can_go && usual && !text.empty() && !has_tensor(datum) &&
        lower(text) == lower(describe({{datum.held}})))
      arguments.erase(arguments.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

/// A factory makes what the case asks for, and any GPU that is named is the case's device.
void place(Datum& datum, const Parameter& parameter, bool is_factory, const Rules& rules,
           const Placement& placement) {
  const auto* const text = std::get_if<std::string>(std::get_if<Value>(&datum.held));
  if (parameter.type.starts_with("Device") && (text != nullptr ? *text != "cpu" : is_factory))
    datum.held = Value{placement.device};
  // A recorded factory without a dtype may have made integers.
  if (is_factory && is_none(datum) && parameter.name == "dtype" &&
      !(rules.is_recorded && placement.dtype == "float32"))
    datum.held = Value{placement.dtype};
}

/// Empty if the arguments do not fit. A trace has even keyword arguments by their places.
std::optional<Call> match(const Data& given, const std::vector<Parameter>& parameters,
                          const Rules& rules, const Placement& placement) {
  const bool is_factory = std::ranges::none_of(given, has_tensor);
  Call bound{.is_recorded = rules.is_recorded, .is_bound = true};
  std::size_t used = 0;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    const bool positional = i < given.size() && given[i].keyword.empty() &&
                            (!parameter.keyword_only || rules.is_recorded);
    const auto found = positional ? given.begin() + static_cast<std::ptrdiff_t>(i)
                                  : std::ranges::find(given, parameter.name, &Datum::keyword);
    const bool is_given = found != given.end();
    Datum datum = is_given ? *found : Datum{};
    if (is_given && rules.is_recorded) fill_gap(datum, parameter, bound);
    if (is_given ? !coerce(datum, parameter.type, rules) : !parameter.default_text)
      return std::nullopt;
    used += is_given ? 1 : 0;
    place(datum, parameter, is_factory, rules, placement);
    datum.parameter = parameter.name;
    datum.keyword = positional && !parameter.keyword_only ? "" : parameter.name;
    if (is_given || !is_none(datum)) bound.arguments.push_back(std::move(datum));
  }
  if (used != given.size()) return std::nullopt;
  if (rules.is_recorded) drop_defaults(bound.arguments, parameters);
  return bound;
}

/// The parameters for which a recording has None or nothing, where all its other arguments fit.
Names lacking_for(Data given, const std::vector<Parameter>& parameters, const Rules& rules) {
  if (given.size() != parameters.size()) return {};  // A trace has a place for each.
  Names lacking;
  for (std::size_t i = 0; i < given.size(); ++i) {
    Call ignored;
    fill_gap(given[i], parameters[i], ignored);
    const bool is_gap = is_none(given[i]) || is_unrecorded(given[i]);
    if (coerce(given[i], parameters[i].type, rules)) continue;
    if (!is_gap) return {};
    lacking.push_back(parameters[i].name);
  }
  return lacking;
}

using Schemas = std::map<std::string, std::string>;  ///< By their names, with a dot.

bool names(const Call& call, const std::string& overload) {
  return call.name == overload + (overload.ends_with('.') ? "default" : "");
}

/// Its own overload may be gone, or may have taken a number for a tensor.
Call bind_recorded(const Call& call, const Schemas& schemas, const Names& dtypes,
                   const Placement& placement) {
  std::vector<std::string> overloads = keys_of(schemas);
  sort_by(overloads, [&](const auto& one) { return names(call, one) ? 0 : 1; });
  for (const bool numbers_are_tensors : {false, true}) {
    for (const std::string& overload : overloads) {
      auto bound = match(call.arguments, parameters_of(schemas.at(overload)),
                         {&dtypes, true, numbers_are_tensors}, placement);
      if (!bound) continue;
      bound->name = overload;
      if (call.is_recast) assign_dtype(bound->arguments, placement.dtype, /*recast=*/true);
      make_inputs_valid(*bound, placement.device == "cpu");
      return *std::move(bound);
    }
  }
  const std::string given = first_line(describe(call.arguments), 200);
  for (const std::string& overload : overloads) {
    const Names lacking =
        lacking_for(call.arguments, parameters_of(schemas.at(overload)), {&dtypes, true, true});
    if (!lacking.empty())
      throw InputError("the file lacks its {}, which `ksweep capture` records: ({})",
                       join(lacking, " and its "), given);
  }
  throw InputError("{}: ({})",
                   std::ranges::any_of(call.arguments, is_unrecorded)
                       ? "the file lacks some of its arguments"
                       : "no overload in this PyTorch takes its arguments",
                   given);
}

}  // namespace

Call bind_overload(const Call& call, const protocol::Overloads& known, const Placement& placement) {
  const std::string name = call.name.substr(0, call.name.find('.'));
  if (known.schemas.empty()) {
    if (call.is_recorded) throw InputError("this PyTorch has no {}", name);
    Names operators = known.operators;
    std::ranges::sort(operators);  // So that equally near names are chosen alike everywhere.
    throw InputError(unknown_name("operator", name, operators));
  }
  Schemas schemas;
  for (const std::string& schema : known.schemas) {
    const std::string own = schema.substr(0, schema.find('('));
    schemas[own == name ? name + "." : own] = schema;
  }
  if (call.is_recorded) return bind_recorded(call, schemas, known.dtypes, placement);
  std::string fitting;
  std::string all;
  for (const auto& [overload, schema] : schemas) {
    all += "\n  " + schema;
    auto bound = match(call.arguments, parameters_of(schema), {&known.dtypes}, placement);
    if (!bound) continue;
    bound->name = overload;
    if (call.name == name || names(call, overload)) return *std::move(bound);
    fitting += "\n  " + schema;
  }
  throw InputError(
      "{} does not take ({}). {}", call.name, describe(call.arguments),
      fitting.empty() ? "Change --args to fit one of:" + all : "These would:" + fitting);
}

}  // namespace ksweep
