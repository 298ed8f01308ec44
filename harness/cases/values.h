#pragma once

#include <ksweep/axis.h>

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

namespace ksweep {

inline constexpr std::size_t max_axis_values = 100'000;

/// Values for an axis as the user wrote them; only the scenario can say what they mean.
struct AxisText {
  std::string name;
  std::vector<std::string> items;  ///< Those of a spec's array, or the whole of a flag.
  std::string origin;              ///< "spec.toml:4: " to start an error with, or empty for a flag.
  std::vector<std::string> owners;  ///< The impls before the dot of mine.tile.

  [[nodiscard]] std::string text() const;
};

/// Expands "7,96,1..64:x2,8..64:+8" for `axis`, in order and without repeats.
/// A spec's item is one text if it has a comma between anything but numbers, ranges and names.
std::vector<Value> parse_values(const Axis& axis, const AxisText& given);

/// One value, never a list or a range.
Value parse_value(const Axis& axis, const std::string& text);

/// Any spelling of a switch's value, such as on or False.
std::optional<bool> parse_flag(const std::string& text);

}  // namespace ksweep
