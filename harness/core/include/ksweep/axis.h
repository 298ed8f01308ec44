#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace ksweep {

/// One position along an axis.
using Value = std::variant<std::int64_t, double, bool, std::string>;

/// Something that a sweep can vary.
struct Axis {
  enum class Kind : std::uint8_t {
    size,    ///< A positive integer.
    choice,  ///< One of `choices`.
    any,     ///< An integer, a float, a bool or text, by its spelling.
    flag,    ///< True or false.
  };

  std::string name;
  Kind kind = Kind::any;
  std::vector<Value> defaults;
  std::vector<std::string> choices;
  /// A larger value never needs less time or memory. `--prune` relies on this promise.
  bool monotone = false;
  /// It has no default, and is in a case only if the sweep gives it values.
  bool optional = false;
  std::string help;
};

/// Cases in which `axis` exceeds `bound`, another size axis, are skipped.
struct Constraint {
  std::string axis;
  std::string bound;

  bool operator==(const Constraint&) const = default;
};

/// A tensor dimension: positive and monotone.
inline Axis size_axis(std::string name, const std::vector<std::int64_t>& defaults,
                      std::string help = {}) {
  return {.name = std::move(name),
          .kind = Axis::Kind::size,
          .defaults = {defaults.begin(), defaults.end()},
          .monotone = true,
          .help = std::move(help)};
}

/// The first choice is the default.
inline Axis choice_axis(std::string name, const std::vector<std::string>& choices,
                        std::string help = {}) {
  return {.name = std::move(name),
          .kind = Axis::Kind::choice,
          .defaults = {choices.at(0)},
          .choices = choices,
          .help = std::move(help)};
}

inline Axis pass_axis() {
  return choice_axis("pass", {"fwd", "bwd", "fwd_bwd"}, "forward, backward alone, or both");
}

inline Axis dtype_axis(const std::vector<std::string>& names = {"float32", "float64"}) {
  return choice_axis("dtype", names, "type of the inputs");
}

inline Constraint at_most(std::string axis, std::string bound) {
  return {.axis = std::move(axis), .bound = std::move(bound)};
}

}  // namespace ksweep
