#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ksweep {

using Nanos = std::chrono::nanoseconds;

/// The whole text as a number, whatever the locale; empty if it is anything else.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_real(std::string_view text);

/// "20ms", "1.5s", "10min". `what` names the setting in errors.
Nanos parse_duration(std::string_view what, std::string_view text);
/// "512MiB", "2GiB", "16GB".
std::int64_t parse_bytes(std::string_view what, std::string_view text);
/// "3%" as 0.03.
double parse_percent(std::string_view what, std::string_view text);
/// An integer within [least, most].
std::int64_t parse_count(std::string_view what, std::string_view text, std::int64_t least,
                         std::int64_t most);

/// A measured time with `digits` significant digits: "1.24 ms".
std::string format_time(double nanoseconds, int digits);
/// "12.3 G".
std::string format_rate(double per_second, int digits);
/// "1.50 GiB".
std::string format_bytes(std::int64_t bytes);

}  // namespace ksweep
