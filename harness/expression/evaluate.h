#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "harness/expression/expression.h"

namespace ksweep {

/// What the names in an expression mean. min, max and ceil are always there.
struct Scope {
  /// It gets the call unevaluated, so that it can choose which arguments to evaluate.
  using Function = std::function<Datum(const Expression& call, const Scope& scope)>;

  std::map<std::string, Datum> names;
  const std::map<std::string, Function>* functions = nullptr;
};

/// Arithmetic is Python's, but an integer that overflows becomes a float. Throws InputError.
Datum evaluate(const Expression& expression, const Scope& scope);

/// `what` names the datum in errors.
Value as_value(const Datum& datum, std::string_view what);
double as_real(const Datum& datum, std::string_view what);
std::int64_t as_integer(const Datum& datum, std::string_view what);
bool as_truth(const Datum& datum, std::string_view what);
/// A lone integer is a list of one.
std::vector<std::int64_t> as_integers(const Datum& datum, std::string_view what);

/// A call's arguments, evaluated.
struct Arguments {
  std::vector<Datum> positional;
  std::map<std::string, Datum> named;
};

/// Throws InputError for a keyword that is not in `keywords`.
Arguments evaluate_arguments(const Expression& call, const Scope& scope,
                             const std::vector<std::string>& keywords = {});

}  // namespace ksweep
