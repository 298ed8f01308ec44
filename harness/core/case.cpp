#include "harness/core/case.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {

const Value* find_value(const Case& point, std::string_view axis) {
  const auto found = std::ranges::find(point, axis, &Case::value_type::first);
  return found == point.end() ? nullptr : &found->second;
}

std::string text_of(const Case& point, std::string_view axis, const std::string& absent) {
  const Value* const value = find_value(point, axis);
  return value == nullptr ? absent : to_text(*value);
}

Case only(const Case& point, const std::vector<std::string>& axes) {
  return filter(point, [&](const auto& entry) { return contains(axes, entry.first); });
}

Case without(const Case& point, const std::vector<std::string>& axes) {
  return filter(point, [&](const auto& entry) { return !contains(axes, entry.first); });
}

bool is_size(const Value& value) {
  return std::holds_alternative<std::int64_t>(value) && value >= Value{1};
}

std::string to_text(const Value& value) {
  std::string text = std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
  if (std::holds_alternative<double>(value) && text.find_first_of(".en") == std::string::npos) {
    text += ".0";
  }
  return text;
}

Value spelled_value(std::string_view text) {
  if (const auto integer = parse_integer(text)) return *integer;
  if (const std::string_view digits =
          text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
      digits.size() > 18 && digits.find_first_not_of("0123456789") == std::string_view::npos) {
    throw InputError(
        "{} does not fit a 64-bit integer; write a smaller one, or a real number such as 1e20",
        first_line(text, 80));
  }
  if (const auto real = parse_real(text)) return *real;
  if (text == "true" || text == "True") return true;
  if (text == "false" || text == "False") return false;
  return std::string{text};
}

std::vector<std::string> to_texts(const std::vector<Value>& values) {
  return map_each(values, [](const Value& value) { return to_text(value); });
}

std::string abbreviate(const std::vector<Value>& values) {
  if (values.size() <= 16) return join(to_texts(values), ",");
  return fmt::format("{},...,{} ({} values)",
                     join(to_texts({values.begin(), values.begin() + 4}), ","),
                     to_text(values.back()), values.size());
}

std::string to_text(const Case& point) {
  std::vector<std::string> parts;
  for (const auto& [axis, value] : point) parts.push_back(axis + "=" + to_text(value));
  return join(parts, ",");
}

}  // namespace ksweep
