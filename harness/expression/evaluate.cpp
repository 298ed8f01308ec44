#include "harness/expression/evaluate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/core/case.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

template <typename T>
const T* held_as(const Datum& datum) {
  return std::get_if<T>(std::get_if<Value>(&datum.held));
}

[[noreturn]] void mistyped(const Datum& datum, std::string_view what, std::string_view wanted) {
  std::string found = "a list";
  if (const auto* const value = std::get_if<Value>(&datum.held))
    found = "'" + to_text(*value) + "'";
  if (std::holds_alternative<std::monostate>(datum.held)) found = "None";
  if (std::holds_alternative<TensorSpec>(datum.held)) found = "a tensor";
  throw InputError("{} must be {}, not {}", what, wanted, found);
}

/// Empty where the result is no integer, or too large for one.
std::optional<std::int64_t> exactly(const std::string& symbol, std::int64_t a, std::int64_t b) {
  std::int64_t result = 1;
  bool overflows = true;
  if (symbol == "+") overflows = __builtin_add_overflow(a, b, &result);
  if (symbol == "-") overflows = __builtin_sub_overflow(a, b, &result);
  if (symbol == "*") overflows = __builtin_mul_overflow(a, b, &result);
  if (symbol == "**" && b >= 0 && b < 64) {
    overflows = false;
    for (; b > 0 && !overflows; --b) overflows = __builtin_mul_overflow(result, a, &result);
  } else if ((symbol == "//" || symbol == "%") && b != 0 && (b != -1 || a != INT64_MIN)) {
    const bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
    return symbol == "//" ? (a / b) - (rounds_down ? 1 : 0) : (a % b) + (rounds_down ? b : 0);
  }
  return overflows ? std::nullopt : std::optional{result};
}

Value arithmetic(const std::string& symbol, const Datum& left, const Datum& right) {
  const auto* const whole_left = held_as<std::int64_t>(left);
  const auto* const whole_right = held_as<std::int64_t>(right);
  if (whole_left != nullptr && whole_right != nullptr) {
    if (const auto result = exactly(symbol, *whole_left, *whole_right)) return *result;
  }
  const double a = as_real(left, "an operand of " + symbol);
  const double b = as_real(right, "an operand of " + symbol);
  if (symbol == "<") return a < b;
  if (symbol == "<=") return a <= b;
  if (symbol == ">") return a > b;
  if (symbol == ">=") return a >= b;
  double result = std::floor(a / b);
  if (symbol == "%") result = a - (b * result);
  if (symbol == "+") result = a + b;
  if (symbol == "-") result = a - b;
  if (symbol == "*") result = a * b;
  if (symbol == "/") result = a / b;
  if (symbol == "**") result = std::pow(a, b);
  if (!std::isfinite(result)) throw InputError("{} {} {} has no value", a, symbol, b);
  return result;
}

bool equal(const Datum& left, const Datum& right) {
  if (held_as<std::string>(left) == nullptr && held_as<std::string>(right) == nullptr) {
    return as_real(left, "an operand of ==") == as_real(right, "an operand of ==");
  }
  return as_value(left, "an operand of ==") == as_value(right, "an operand of ==");
}

Datum operate(const Expression& expression, const Scope& scope) {
  const std::string& symbol = expression.text;
  const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], scope); };
  const auto holds = [&](std::size_t i) { return as_truth(operand(i), "a condition"); };
  if (symbol == "if") return operand(holds(1) ? 0 : 2);
  if (symbol == "not") return {!holds(0)};
  if (symbol == "and") return {holds(0) && holds(1)};
  if (symbol == "or") return {holds(0) || holds(1)};
  const Datum left = operand(0);  // First, since operands may draw random numbers.
  const Datum right = operand(1);
  if (symbol == "==" || symbol == "!=") return {equal(left, right) == (symbol == "==")};
  return {arithmetic(symbol, left, right)};
}

Datum call_function(const Expression& call, const Scope& scope) {
  std::vector<std::string> known{"min", "max", "ceil"};
  if (contains(known, call.text)) {
    const std::vector<Datum> given = evaluate_arguments(call, scope).positional;
    if (given.empty()) throw InputError(call.text + "() needs an argument");
    const auto number = [&](const Datum& datum) {
      return as_real(datum, call.text + "'s argument");
    };
    if (call.text == "ceil") return {as_integer({std::ceil(number(given[0]))}, "ceil's result")};
    return call.text == "min" ? std::ranges::min(given, {}, number)
                              : std::ranges::max(given, {}, number);
  }
  if (scope.functions != nullptr) {
    for (const auto& [name, function] : *scope.functions) {
      if (name == call.text) return function(call, scope);
      known.push_back(name);
    }
  }
  throw InputError(unknown_name("function", call.text, known));
}

Datum look_up(const std::string& name, const Scope& scope) {
  if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
  if (contains(dtype_names, name)) return {name};
  const std::vector<std::string> known = keys_of(scope.names);
  if (known.empty()) throw InputError("'{}' is used before it is defined", name);
  throw InputError(unknown_name("name", name, known));
}

}  // namespace

Datum evaluate(const Expression& expression, const Scope& scope) {
  using enum Expression::Kind;
  if (expression.kind == constant) return expression.constant;
  if (expression.kind == name) return look_up(expression.text, scope);
  if (expression.kind == call) return call_function(expression, scope);
  if (expression.kind == operation) return operate(expression, scope);
  std::vector<Datum> items;
  for (const Expression& item : expression.operands) {
    items.push_back(evaluate(item, scope));
    items.back().keyword = item.keyword;
  }
  return {std::move(items)};
}

Value as_value(const Datum& datum, std::string_view what) {
  if (const auto* const value = std::get_if<Value>(&datum.held)) return *value;
  mistyped(datum, what, "a number, text, True or False");
}

double as_real(const Datum& datum, std::string_view what) {
  if (const auto* const real = held_as<double>(datum)) return *real;
  if (const auto* const whole = held_as<std::int64_t>(datum)) return static_cast<double>(*whole);
  if (const auto* const flag = held_as<bool>(datum)) return *flag ? 1 : 0;
  mistyped(datum, what, "a number");
}

std::int64_t as_integer(const Datum& datum, std::string_view what) {
  if (const auto* const whole = held_as<std::int64_t>(datum)) return *whole;
  const auto* const real = held_as<double>(datum);
  if (real != nullptr && *real == std::floor(*real) && std::abs(*real) < 0x1p62) {
    return static_cast<std::int64_t>(*real);
  }
  mistyped(datum, what, "a whole number");
}

bool as_truth(const Datum& datum, std::string_view what) { return as_real(datum, what) != 0; }

std::vector<std::int64_t> as_integers(const Datum& datum, std::string_view what) {
  const auto* const list = std::get_if<std::vector<Datum>>(&datum.held);
  if (list == nullptr) return {as_integer(datum, what)};
  return map_each(*list, [what](const Datum& item) { return as_integer(item, what); });
}

Arguments evaluate_arguments(const Expression& call, const Scope& scope,
                             const std::vector<std::string>& keywords) {
  Arguments arguments;
  for (const Expression& operand : call.operands) {
    if (operand.keyword.empty()) {
      arguments.positional.push_back(evaluate(operand, scope));
    } else if (contains(keywords, operand.keyword)) {
      arguments.named[operand.keyword] = evaluate(operand, scope);
    } else {
      throw InputError(keywords.empty()
                           ? fmt::format("{}() takes no keyword {}", call.text, operand.keyword)
                           : unknown_name(call.text + " keyword", operand.keyword, keywords));
    }
  }
  return arguments;
}

}  // namespace ksweep
