#include "harness/cases/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "harness/core/case.h"
#include "harness/core/dtypes.h"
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

/// A number, a range or a plain name.
bool is_plain_value(const std::string& piece) {
  return is_word(piece, ".:+-") ||
         (has_text(piece, "..") &&
          piece.find_first_not_of("0123456789.:x+- ") == std::string::npos);
}

/// As "2.10" and "2.1" do.
bool spell_one_number_twice(const std::vector<std::string>& items) {
  std::map<Value, std::string> spellings;
  return std::ranges::any_of(items, [&](const std::string& item) {
    return parse_real(item) && spellings.emplace(spelled_value(item), item).first->second != item;
  });
}

}  // namespace

std::optional<bool> parse_flag(const std::string& text) {
  const std::string word = lower(text);
  if (word == "true" || word == "on" || word == "1") return true;
  if (word == "false" || word == "off" || word == "0") return false;
  return std::nullopt;
}

Value parse_value(const Axis& axis, const std::string& text) {
  if (axis.kind == Axis::Kind::choice) {
    if (contains(axis.choices, text)) return text;
    if (axis.name == "dtype" && contains(axis.choices, plain_dtype(text))) return plain_dtype(text);
    throw InputError(unknown_name(axis.name, text, axis.choices));
  }
  if (axis.kind == Axis::Kind::flag) {
    if (const std::optional<bool> flag = parse_flag(text)) return *flag;
    refuse(axis, text, "is not a switch; write true or false, or on or off");
  }
  Value value = spelled_value(text);
  if (axis.kind == Axis::Kind::size && !is_size(value)) {
    refuse(axis, text, "is not a size; sizes are whole numbers from 1 up");
  }
  return value;
}

std::vector<Value> parse_values(const Axis& axis, const AxisText& given) {
  const bool may_be_text = !given.origin.empty() && axis.kind == Axis::Kind::any;
  const bool keeps_spelling = may_be_text && spell_one_number_twice(given.items);
  std::vector<Value> values;
  std::set<Value> seen;
  const auto add = [&](const Value& value) {
    if (seen.insert(value).second) values.push_back(value);
    if (values.size() <= max_axis_values) return;
    refuse(axis, given.text(),
           fmt::format("has more than the limit of {}; use a larger step",
                       counted(max_axis_values, "value")));
  };
  for (const std::string& item : given.items.empty() ? std::vector<std::string>{""} : given.items) {
    const std::vector<std::string> pieces = split(item, ',');
    // A statement or an equation may hold commas of its own.
    if (contains(axis.choices, item) || (keeps_spelling && parse_real(item)) ||
        (may_be_text && pieces.size() > 1 && !std::ranges::all_of(pieces, is_plain_value))) {
      add(item);
      continue;
    }
    for (const std::string& piece : pieces) {
      if (piece.empty()) {
        refuse(axis, given.text(),
               "has an empty value; give values or ranges with one comma between them");
      }
      std::ranges::for_each(parse_item(axis, piece), add);
    }
  }
  return values;
}

std::string AxisText::text() const { return join(items, ","); }

}  // namespace ksweep
