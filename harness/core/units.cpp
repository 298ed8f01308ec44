#include "harness/core/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>

#include "harness/core/errors.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

struct Unit {
  std::string_view name;
  double size;
};

template <typename Number>
std::optional<Number> parse_whole(std::string_view text) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  return number;
}

std::int64_t parse_quantity(std::string_view what, std::string_view text,
                            std::initializer_list<Unit> units, std::string_view example) {
  text = trim(text);
  const std::size_t cut = std::min(text.find_first_not_of("0123456789.-"), text.size());
  const std::optional<double> number = parse_real(text.substr(0, cut));
  const std::string suffix = lower(trim(text.substr(cut)));
  std::vector<std::string> names;
  for (const Unit& unit : units) {
    names.emplace_back(unit.name);
    if (!number || lower(unit.name) != suffix) continue;
    // Well below the range of int64, so that sums and multiples of a setting cannot overflow.
    constexpr double largest = 1e17;
    const double amount = std::round(*number * unit.size);
    if (amount >= 1 && amount <= largest) return static_cast<std::int64_t>(amount);
    throw InputError("{} '{}' is {}; give a value such as {}", what, text,
                     amount < 1 ? "not above zero" : "too large", example);
  }
  throw InputError("{} '{}' must be a number with a unit ({}), such as {}", what, text,
                   join(names, ", "), example);
}

std::string with_digits(double value, int digits, std::initializer_list<Unit> descending) {
  if (value > 0) {
    // Rounding comes before the choice of unit, or 999.7 us would print as 1000 us.
    const double step = std::pow(10.0, std::floor(std::log10(value)) - digits + 1);
    value = std::round(value / step) * step * (1 + 1e-12);
  }
  const Unit* unit = descending.begin();
  while (value < unit->size && unit + 1 != descending.end()) ++unit;
  const double scaled = value / unit->size;
  const int whole = scaled > 0 ? static_cast<int>(std::floor(std::log10(scaled))) + 1 : digits;
  return fmt::format("{:.{}f} {}", scaled, std::max(0, digits - whole), unit->name);
}

}  // namespace

std::optional<std::int64_t> parse_integer(std::string_view text) {
  return parse_whole<std::int64_t>(text);
}

std::optional<double> parse_real(std::string_view text) {
  const std::optional<double> number = parse_whole<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

Nanos parse_duration(std::string_view what, std::string_view text) {
  return Nanos{parse_quantity(
      what, text, {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}, {"h", 3600e9}},
      "500ms")};
}

std::int64_t parse_bytes(std::string_view what, std::string_view text) {
  return parse_quantity(what, text,
                        {{"B", 1},
                         {"KiB", 0x1p10},
                         {"MiB", 0x1p20},
                         {"GiB", 0x1p30},
                         {"TiB", 0x1p40},
                         {"kB", 1e3},
                         {"MB", 1e6},
                         {"GB", 1e9},
                         {"TB", 1e12}},
                        "2GiB");
}

double parse_percent(std::string_view what, std::string_view text) {
  const std::optional<double> number =
      text.ends_with('%') ? parse_real(trim(text.substr(0, text.size() - 1))) : std::nullopt;
  if (number && *number > 0) return *number / 100;
  throw InputError("{} '{}' must be a percentage above zero, such as 3%", what, text);
}

std::int64_t parse_count(std::string_view what, std::string_view text, std::int64_t least,
                         std::int64_t most) {
  const std::optional<std::int64_t> number = parse_integer(trim(text));
  if (number && *number >= least && *number <= most) return *number;
  throw InputError("{} '{}' must be a whole number from {} to {}", what, text, least, most);
}

std::string format_time(double nanoseconds, int digits) {
  return with_digits(nanoseconds, digits, {{"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"ns", 1}});
}

std::string format_rate(double per_second, int digits) {
  return with_digits(per_second, digits,
                     {{"P", 1e15}, {"T", 1e12}, {"G", 1e9}, {"M", 1e6}, {"k", 1e3}, {"", 1}});
}

std::string format_bytes(std::int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  if (amount < 1024) return fmt::format("{} B", bytes);
  const char* name = "";
  for (const char* const unit : {"KiB", "MiB", "GiB", "TiB"}) {
    if (amount < 1024) break;
    amount /= 1024;
    name = unit;
  }
  const int decimals = static_cast<int>(amount < 10) + static_cast<int>(amount < 100);
  return fmt::format("{:.{}f} {}", amount, decimals, name);
}

}  // namespace ksweep
