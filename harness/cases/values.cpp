#include "harness/cases/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "harness/core/case.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {
namespace {

struct Range {
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::int64_t step = 1;
  bool geometric = false;
};

[[noreturn]] void refuse(const Axis& axis, std::string_view item, std::string_view reason) {
  throw InputError("axis {}: '{}' {}", axis.name, first_line(item, 80), reason);
}

Range parse_range(const Axis& axis, std::string_view item) {
  const std::size_t dots = item.find("..");
  const std::size_t colon = std::min(item.find(':', dots), item.size());
  const std::string_view stride = colon == item.size() ? "+1" : trim(item.substr(colon + 1));
  const auto first = parse_integer(trim(item.substr(0, dots)));
  const auto last = parse_integer(trim(item.substr(dots + 2, colon - dots - 2)));
  const bool geometric = stride.starts_with('x');
  const auto step =
      geometric || stride.starts_with('+') ? parse_integer(stride.substr(1)) : std::nullopt;
  if (!first || !last || !step) {
    refuse(axis, item, "is not a range of whole numbers; write 1..64:x2 or 8..64:+8");
  }
  if (*first > *last) {
    refuse(axis, item, fmt::format("runs backward; write {}..{}:{}", *last, *first, stride));
  }
  if (*step < (geometric ? 2 : 1)) {
    refuse(axis, item, "never advances; use a step of at least x2 or +1");
  }
  if (geometric && *first < 1) refuse(axis, item, "multiplies, so it must start at 1 or more");
  return {.first = *first, .last = *last, .step = *step, .geometric = geometric};
}

/// At most one value more than an axis may hold.
std::vector<Value> expand(const Range& range) {
  std::vector<Value> values;
  for (std::int64_t value = range.first; value <= range.last && values.size() <= max_axis_values;) {
    values.emplace_back(value);
    const bool overflows = range.geometric ? __builtin_mul_overflow(value, range.step, &value)
                                           : __builtin_add_overflow(value, range.step, &value);
    if (overflows) break;
  }
  return values;
}

std::vector<Value> parse_item(const Axis& axis, const std::string& item) {
  const std::size_t dots = item.find("..");
  // Text such as ../data is no range.
  const bool is_range = dots != std::string::npos &&
                        (axis.kind == Axis::Kind::size ||
                         (axis.kind == Axis::Kind::any && parse_real(trim(item.substr(0, dots)))));
  if (!is_range) return {parse_value(axis, item)};
  std::vector<Value> values = expand(parse_range(axis, item));
  parse_value(axis, to_text(values.front()));
  return values;
}

}  // namespace

Value parse_value(const Axis& axis, const std::string& text) {
  if (axis.kind == Axis::Kind::choice) {
    if (contains(axis.choices, text)) return text;
    throw InputError(unknown_name(axis.name, text, axis.choices));
  }
  if (axis.kind == Axis::Kind::flag) {
    const std::string word = lower(text);
    if (word == "true" || word == "on" || word == "1") return true;
    if (word == "false" || word == "off" || word == "0") return false;
    refuse(axis, text, "is not a switch; write true or false, or on or off");
  }
  Value value = spelled_value(text);
  const auto* const size = std::get_if<std::int64_t>(&value);
  if (axis.kind == Axis::Kind::size && (size == nullptr || *size < 1)) {
    refuse(axis, text, "is not a size; sizes are whole numbers from 1 up");
  }
  return value;
}

std::vector<Value> parse_values(const Axis& axis, std::string_view text) {
  // A statement may hold commas of its own.
  if (contains(axis.choices, text)) return {std::string{text}};
  std::vector<Value> values;
  std::set<Value> seen;
  for (const std::string& item : split(text, ',')) {
    if (item.empty()) {
      refuse(axis, text, "has an empty value; give values or ranges with one comma between them");
    }
    for (Value& value : parse_item(axis, item)) {
      if (seen.insert(value).second) values.push_back(std::move(value));
    }
    if (values.size() > max_axis_values) {
      refuse(axis, text,
             fmt::format("has more than the limit of {}; use a larger step",
                         counted(max_axis_values, "value")));
    }
  }
  return values;
}

}  // namespace ksweep
