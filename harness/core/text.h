#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "harness/core/ranges.h"

namespace ksweep {

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
/// Trimmed pieces, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);
/// The names and values of "a=1  b=2". Throws InputError for any other word.
std::vector<std::pair<std::string, std::string>> named_words(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view part, std::string_view by);

/// A letter, a digit, _, or a byte of a character beyond ASCII.
bool is_word_letter(char letter);
/// Whether it has only those, and `others`.
bool is_word(std::string_view text, std::string_view others = "");

/// Characters in UTF-8 text.
std::size_t width(std::string_view text);
/// The first line, without control characters, cut to `limit` characters.
std::string first_line(std::string_view text, std::size_t limit);
/// A value on one line. One that loses its middle or its indents ends in a hash, so that no two
/// look alike.
std::string label(std::string_view text, std::size_t limit);
/// "1 case", "6,528 cases".
std::string counted(std::size_t count, std::string_view noun);
std::string with_commas(std::size_t count);

/// Its `names_of` has the text of each value, in order.
template <typename Enum>
concept NamedEnum = std::is_enum_v<Enum> && requires { names_of(Enum{}); };

std::string to_text(NamedEnum auto value) {
  return std::string{names_of(value).at(static_cast<std::size_t>(value))};
}

/// "12 ok, 3 oom".
template <NamedEnum Enum>
std::string to_text(const std::map<Enum, std::size_t>& counts) {
  return join(
      map_each(counts,
               [](auto& one) { return with_commas(one.second) + " " + to_text(one.first); }),
      ", ");
}

/// Empty when none is near enough to be a likely slip.
std::string nearest_name(std::string_view given, const std::vector<std::string>& known);
/// "unknown WHAT 'GIVEN'; did you mean ...? Choose from ...".
std::string unknown_name(std::string_view what, std::string_view given,
                         const std::vector<std::string>& known);
/// Throws that as an InputError, after `origin`, unless the name is known.
void require_known(std::string_view what, const std::string& given,
                   const std::vector<std::string>& known, const std::string& origin = "");

}  // namespace ksweep
