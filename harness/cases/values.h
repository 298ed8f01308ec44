#pragma once

#include <ksweep/axis.h>

#include <cstddef>
#include <string_view>
#include <vector>

namespace ksweep {

inline constexpr std::size_t max_axis_values = 100'000;

/// Expands "7,96,1..64:x2,8..64:+8" for `axis`, in order and without repeats.
std::vector<Value> parse_values(const Axis& axis, std::string_view text);

/// One value, never a list or a range.
Value parse_value(const Axis& axis, const std::string& text);

}  // namespace ksweep
