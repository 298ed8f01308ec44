#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "harness/core/call.h"

namespace ksweep {

/// A small subset of Python's expressions, for argument descriptors and fuzzers.
struct Expression {
  enum class Kind : std::uint8_t { constant, name, list, call, operation };

  Kind kind = Kind::constant;
  Datum constant;
  /// The name, the function, or the operator: "if" has the operands then, condition and else.
  std::string text;
  std::vector<Expression> operands;
  std::string keyword;  ///< For an argument of a call.
};

/// Both throw InputError, naming the column.
Expression parse_expression(std::string_view text);
/// "a, b, key=c", as a list whose items may have keywords.
Expression parse_arguments(std::string_view text);
/// The same, with dotted names, and with dictionaries as lists whose items have keywords.
Expression parse_python_values(std::string_view text);

/// Every word of Python or of an expression that could name a variable, once, in order.
std::vector<std::string> identifiers_in(std::string_view text);

}  // namespace ksweep
