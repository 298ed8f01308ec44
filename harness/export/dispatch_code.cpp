// The rules as Python and as C++. A user's text appears only in escaped literals.

#include <fmt/format.h>

#include <cctype>

#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/export/exports.h"

namespace ksweep {
namespace {

/// The part of an exported file that makes Triton's kernels take their winners.
constexpr std::string_view autotuned_py =
#include "autotuned_py.inc"
    ;

/// JSON's escapes in text mean the same in Python.
std::string python_literal(const Json& json) {
  if (json.is_null()) return "None";
  if (json.is_boolean()) return json.get<bool>() ? "True" : "False";
  if (json.is_primitive()) return dump(json);
  std::vector<std::string> items;
  for (const auto& item : json.items())
    items.push_back((json.is_object() ? dump(item.key()) + ": " : "") +
                    python_literal(item.value()));
  return fmt::format(fmt::runtime(json.is_object() ? "{{{}}}" : "[{}]"), join(items, ", "));
}

std::string cpp_text(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char byte : text) {
    const bool is_plain = byte >= ' ' && byte < 0x7F && byte != '"' && byte != '\\' && byte != '?';
    literal += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:03o}", byte);
  }
  return literal + "\"";
}

std::string identifier(std::string name) {
  constexpr std::string_view keywords =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
      "char16_t char32_t class co_await co_return co_yield compl concept const const_cast "
      "consteval constexpr constinit continue decltype default delete do double dynamic_cast "
      "else enum explicit export extern false float for friend goto if inline int long mutable "
      "namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
      "register reinterpret_cast requires return short signed sizeof static static_assert "
      "static_cast struct switch template this thread_local throw true try typedef typeid "
      "typename union unsigned using virtual void volatile wchar_t while xor xor_eq std linux "
      "unix Config Sizes ";
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter >= 0x80 || std::isalnum(letter) == 0; }, '_');
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0) name.insert(0, "k");
  return keywords.find(" " + name + " ") == std::string_view::npos ? name : name + "_";
}

/// The members of a struct, each of a type that holds all of its values.
class Members {
 public:
  void note(const std::string& name, const Json& value) {
    const char* const type = value.is_boolean()          ? "bool"
                             : value.is_number_integer() ? "std::int64_t"
                             : value.is_number()         ? "double"
                                                         : text;
    const auto known = std::ranges::find(members_, name, &Member::name);
    if (known == members_.end()) {
      std::string own = identifier(name);
      while (contains(members_, own, &Member::identifier)) own += '_';
      members_.push_back({name, own, type});
    } else if (known->type != type) {
      const bool are_numbers = value.is_number() && known->type != text && known->type != "bool";
      known->type = are_numbers ? "double" : text;
    }
  }

  [[nodiscard]] std::string declarations() const {
    std::string lines;
    for (const Member& one : members_) lines += fmt::format("  {} {};\n", one.type, one.identifier);
    return lines;
  }

  [[nodiscard]] std::string initialiser(const Json& values) const {
    const auto item = [&](const Member& one) {
      return values.contains(one.name) ? literal(one, values[one.name]) : "{}";
    };
    return "{" + join(map_each(members_, item), ", ") + "}";
  }

  [[nodiscard]] std::string condition(const Json& test) const {
    const Member& member =
        *std::ranges::find(members_, test["axis"].get<std::string>(), &Member::name);
    const bool equals = test.contains("equals");
    return fmt::format("sizes.{} {} {}", member.identifier,
                       equals ? "==" : "<=", literal(member, test[equals ? "equals" : "at_most"]));
  }

 private:
  static constexpr const char* text = "std::string_view";

  struct Member {
    std::string name;
    std::string identifier;
    std::string type;
  };

  static std::string literal(const Member& member, const Json& value) {
    if (member.type == text) return cpp_text(to_text(value.get<Value>()));
    return member.type == "double" ? to_text(value.get<double>()) : dump(value);
  }

  std::vector<Member> members_;
};

/// The shapes' own axes, without the candidates' and the numbers of listed cases.
std::vector<std::string> asked_by(const Json& dispatch) {
  std::vector<std::string> names;
  for (const auto& size : dispatch["shapes"][0]["shape"].items()) {
    const bool varies = !dispatch["holds_for"]["axes"].contains(size.key());
    if (varies && size.key() != "case" && size.key() != "draw") names.push_back(size.key());
  }
  return names;
}

std::vector<Json> regrets_in(const Json& dispatch) {
  std::vector<Json> regrets;
  for (const Json& shape : dispatch["shapes"]) {
    Json& own = regrets.emplace_back(Json::object());
    for (const std::string& name : asked_by(dispatch)) own[name] = shape["shape"][name];
    own = Json::array({own, shape.value("regret", Json()).is_null()
                                ? Json()
                                : Json(std::round(1e4 * shape["regret"].get<double>()) / 1e4)});
  }
  return regrets;
}

/// For each shape at which the rules' choice is faulty, the tests that single that shape out.
std::vector<Json> faulty_shapes(const Json& dispatch) {
  std::vector<Json> found;
  for (const Json& shape : dispatch["shapes"]) {
    if (!shape.contains("faulty")) continue;
    found.emplace_back(map_each(asked_by(dispatch), [&](const std::string& axis) {
      return Json{{"axis", axis}, {"equals", shape["shape"][axis]}};
    }));
  }
  return found;
}

constexpr std::string_view no_right_choice =
    "ksweep found no configuration that works at this shape";

/// `size` says how the code gets a size by its name.
std::string python_condition(const Json& tests, const char* size) {
  const auto condition = [size](const Json& test) {
    const std::string own = fmt::format(fmt::runtime(size), python_literal(test["axis"]));
    if (!test.contains("equals")) return own + " <= " + python_literal(test["at_most"]);
    // So that a torch.dtype may be given.
    return (test["axis"] == "dtype" ? "str(" + own + ").removeprefix(\"torch.\")" : own) +
           " == " + python_literal(test["equals"]);
  };
  return join(map_each(tests, condition), " and ");
}

bool is_checked(const Json& dispatch) {
  return std::ranges::all_of(dispatch["shapes"],
                             [](const Json& shape) { return shape.value("checked", true); });
}

}  // namespace

std::string to_python(const Json& dispatch) {
  const bool has_kernels = dispatch.contains("kernels");
  std::string text =
      has_kernels
          ? std::string{autotuned_py} + "\n\n"
          : "\"\"\"The best configuration for each shape, as `ksweep tune` measured it.\"\"\"\n\n";
  text += fmt::format(
      "SCENARIO = {}\nHOLDS_FOR = {}\nCHECKED = {}\n"
      "#: For each measured shape, the chosen time over the best finalist's, less 1. None if\n"
      "#: that is not known. {} of {} cases were tried.\nREGRET = [\n",
      python_literal(dispatch["scenario"]), python_literal(dispatch["holds_for"]),
      python_literal(is_checked(dispatch)), dump(dispatch["tried"]), dump(dispatch["cases"]));
  for (const Json& regret : regrets_in(dispatch)) text += "    " + python_literal(regret) + ",\n";
  text += "]\n\n\ndef choose(**sizes):\n";
  for (const Json& tests : faulty_shapes(dispatch)) {
    text += fmt::format("    if {}:\n        raise ValueError(\"{}\")\n",
                        python_condition(tests, "sizes.get({})"), no_right_choice);
  }
  for (const Json& rule : dispatch["rules"]) {
    if (!rule["when"].empty())
      text += fmt::format("    if {}:\n    ", python_condition(rule["when"], "sizes[{}]"));
    text += fmt::format("    return {}\n", python_literal(rule["choose"]));
  }
  if (!has_kernels) return text;
  text += "\n\nKERNELS = {\n";
  for (const auto& kernel : dispatch["kernels"].items())
    text += fmt::format("    {}: {},\n", dump(kernel.key()), python_literal(kernel.value()));
  return text + "}\n\n\ndef apply():\n    take_winners(KERNELS, choose)\n";
}

std::string to_cpp_header(const Json& dispatch, const std::string& name) {
  Members sizes;
  Members config;
  for (const Json& shape : dispatch["shapes"]) {
    for (const std::string& axis : asked_by(dispatch)) sizes.note(axis, shape["shape"][axis]);
  }
  for (const Json& rule : dispatch["rules"]) {
    for (const auto& value : rule["choose"].items()) config.note(value.key(), value.value());
  }
  std::string text = fmt::format(
      "// The best configuration for each shape, as `ksweep tune` measured it. It needs C++17.\n"
      "#pragma once\n\n#include <cassert>\n#include <cstdint>\n#include <string_view>\n\nnamespace "
      "tuned::{} {{\n\n"
      "inline constexpr std::string_view scenario = {};\ninline constexpr std::string_view "
      "holds_for =\n",
      identifier(name), cpp_text(dispatch["scenario"].get<std::string>()));
  for (const auto& item : dispatch["holds_for"].items()) {
    const std::string value = item.value().is_object() ? to_text(item.value().get<Case>())
                                                       : item.value().get<std::string>();
    text += fmt::format("    {}\n", cpp_text(fmt::format("{}: {}; ", item.key(), value)));
  }
  text += fmt::format(
      "    \"{}\";\n\nstruct Sizes {{\n{}}};\n\n// What belongs to another impl is zero.\nstruct "
      "Config {{\n{}}};\n\n"
      "// At each measured shape, the chosen time over the best finalist's, less 1. It is -1 if\n"
      "// that is not known. {} of {} cases were tried.\n"
      "// NOLINTBEGIN(modernize-avoid-c-arrays)\n"
      "inline constexpr struct {{\n  Sizes sizes;\n  double regret;\n}} measured[] = {{\n",
      is_checked(dispatch) ? "checked" : "unchecked", sizes.declarations(), config.declarations(),
      dump(dispatch["tried"]), dump(dispatch["cases"]));
  for (const Json& regret : regrets_in(dispatch))
    text += fmt::format("    {{{}, {}}},\n", sizes.initialiser(regret[0]),
                        regret[1].is_null() ? "-1" : dump(regret[1]));
  text += "};\n// NOLINTEND(modernize-avoid-c-arrays)\n\n";
  text += "constexpr Config choose([[maybe_unused]] const Sizes& sizes) {\n";
  const auto condition = [&](const Json& tests) {
    return join(map_each(tests, [&](const Json& test) { return sizes.condition(test); }), " && ");
  };
  for (const Json& tests : faulty_shapes(dispatch))
    text += fmt::format("  assert(!({}) && \"{}\");\n", condition(tests), no_right_choice);
  for (const Json& rule : dispatch["rules"]) {
    text += fmt::format("  {}return {};\n",
                        rule["when"].empty() ? "" : "if (" + condition(rule["when"]) + ") ",
                        config.initialiser(rule["choose"]));
  }
  return text + fmt::format("}}\n\n}}  // namespace tuned::{}\n", identifier(name));
}

}  // namespace ksweep
