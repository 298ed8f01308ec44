#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "harness/core/case.h"

/// A *script* is a benchmark that was written without ksweep. docs/reference/scripts.md has the
/// rules.
namespace ksweep {

/// How a script is run.
struct Script {
  std::vector<std::string> arguments;
  std::vector<std::string> timers;  ///< As --timer spells them.
  std::string directory;            ///< The one in which it starts.
};

/// A plain value that a script holds when it calls a timer.
struct Variable {
  /// In the order in which they are preferred as the names of cases.
  enum class Kind : std::uint8_t {
    named,      ///< A loop's variable, an axis of `perf_report`, or a label of `Timer`.
    field,      ///< A member of the object that a loop's variable holds.
    size,       ///< Any other whole number that is a size of some tensor.
    parameter,  ///< A function's, or a part of a tuple that was unpacked.
    tuple,
    place,  ///< The supervisor makes this one from the site's places.
    function,
    counter,  ///< From `range` or `enumerate`.
    derived,  ///< It was computed from other variables.
    trait,    ///< It is no variable of the script's, but the timer or the tensors' dtype or shapes.
  };

  std::string name;
  Value value;
  Kind kind = Kind::named;
  std::int64_t depth = 0;  ///< That of its function, among the site's places.
  /// Variables that get their values together, as in `for name, kernel in arms`, share a number
  /// above zero.
  std::int64_t binding = 0;
};

constexpr std::array<std::string_view, 10> names_of(Variable::Kind /*any*/) {
  return {"named", "field",    "size",    "parameter", "tuple",
          "place", "function", "counter", "derived",   "trait"};
}

/// One line of the user's code on the way to a timer.
struct Place {
  std::string line;    ///< Such as "bench.py:14".
  std::string result;  ///< The variable that the line assigns to, if any.
  std::string code;
};

/// A *site* is one call that a script makes of a timer, or else a *point*: one call of a function
/// under `perf_report`, which may call timers any number of times.
struct Site {
  std::vector<Variable> variables;
  std::vector<Place> places;  ///< Outermost first.
  std::string line_arg;       ///< Empty unless it is a point.
};

/// A script's case. It is the same in every process that runs the script.
struct TimerCall {
  std::string site;         ///< The site's key.
  std::int64_t number = 1;  ///< Counts the calls of timers within a point.

  auto operator<=>(const TimerCall&) const = default;
};

struct ListedSite {
  std::int64_t position = 0;  ///< In the order of the script.
  Case labels;

  bool operator==(const ListedSite&) const = default;
};

/// What a run stores of a script's sites. It holds no variable that is not a label, since a
/// constant may be a secret.
struct Listing {
  std::map<std::string, ListedSite> sites;  ///< By their keys.
  std::string arm_axis;
  bool is_whole = false;  ///< The script has been followed to its end.
};

// The labels that ksweep itself may give a script's cases.
inline constexpr const char* place_axis = "place";
inline constexpr const char* repeat_axis = "repeat";
inline constexpr const char* call_axis = "call";

}  // namespace ksweep
