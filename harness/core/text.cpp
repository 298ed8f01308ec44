#include "harness/core/text.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include "harness/core/checksum.h"
#include "harness/core/errors.h"

namespace ksweep {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

std::string lower(std::string_view text) {
  std::string result{text};
  for (char& letter : result) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (true) {
    const std::size_t end = text.find(separator);
    parts.emplace_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::pair<std::string, std::string>> named_words(std::string_view text) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& word : split(replace_all(text, "\t", " "), ' ')) {
    if (word.empty()) continue;
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == word.size())
      throw InputError("'{}' must be NAME=VALUE, with no space inside", first_line(word, 60));
    pairs.emplace_back(word.substr(0, equals), word.substr(equals + 1));
  }
  return pairs;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string replace_all(std::string_view text, std::string_view part, std::string_view by) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(part)) != std::string_view::npos;
       text.remove_prefix(at + part.size()))
    result.append(text.substr(0, at)).append(by);
  return result.append(text);
}

bool is_word_letter(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return std::isalnum(byte) != 0 || letter == '_' || byte >= 0x80;
}

bool is_word(std::string_view text, std::string_view others) {
  return std::ranges::all_of(
      text, [&](char one) { return is_word_letter(one) || contains(others, one); });
}

std::size_t width(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

std::string first_line(std::string_view text, std::size_t limit) {
  std::string line;
  std::size_t characters = 0;
  for (const char byte : trim(text.substr(0, text.find('\n')))) {
    if (starts_character(byte) && ++characters > limit) return line + "...";
    line += std::iscntrl(static_cast<unsigned char>(byte)) != 0 ? ' ' : byte;
  }
  return line;
}

std::string label(std::string_view text, std::size_t limit) {
  std::vector<std::string> lines = split(trim(text), '\n');
  std::erase(lines, "");
  std::string whole = first_line(join(lines, "; "), text.size() * 2);
  const std::string hash = fmt::format(" #{:04x}", fingerprint(text) % 65521);
  const bool indents = has_text(text, "\n ") || has_text(text, "\n\t");
  if (first_line(whole, limit) == whole) return indents ? whole + hash : std::move(whole);
  std::size_t tail = whole.size() - (limit / 4);
  while (!starts_character(whole[tail])) --tail;
  return first_line(whole, limit - 6 - (limit / 4)) + whole.substr(tail) + hash;
}

std::string with_commas(std::size_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string nearest_name(std::string_view given, const std::vector<std::string>& known) {
  const std::string typed = lower(given);
  std::string best;
  std::size_t least = typed.empty() ? 0 : std::string::npos;
  for (const std::string& name : known) {
    const std::string candidate = lower(name);
    const std::size_t distance = edit_distance(typed, candidate);
    const std::size_t length = std::max(typed.size(), candidate.size());
    const bool related = typed.starts_with(candidate) || candidate.starts_with(typed);
    if ((distance * 5 <= length * 3 || related) && distance < least) {
      least = distance;
      best = name;
    }
  }
  return best;
}

std::string unknown_name(std::string_view what, std::string_view given,
                         const std::vector<std::string>& known) {
  const std::string guess = nearest_name(given, known);
  if (known.size() > 40) {
    return fmt::format(
        "unknown {} '{}'; {}", what, first_line(given, 80),
        guess.empty() ? "check its spelling" : fmt::format("did you mean '{}'?", guess));
  }
  return fmt::format("unknown {} '{}'{} Choose from {}", what, first_line(given, 80),
                     guess.empty() ? "." : fmt::format("; did you mean '{}'?", guess),
                     join(known, ", "));
}

void require_known(std::string_view what, const std::string& given,
                   const std::vector<std::string>& known, const std::string& origin) {
  if (!contains(known, given)) throw InputError(origin + unknown_name(what, given, known));
}

}  // namespace ksweep
