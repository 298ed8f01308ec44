#include "harness/plan/delimited.h"

#include <array>
#include <bit>
#include <utility>

#include "harness/core/text.h"

namespace ksweep {
namespace {

unsigned byte_at(std::string_view bytes, std::size_t i) {
  return static_cast<unsigned char>(bytes[i]);
}

void append_utf8(std::string& text, unsigned code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const unsigned more =
      1 + static_cast<unsigned>(code >= 0x800) + static_cast<unsigned>(code >= 0x10000);
  text += static_cast<char>((0xFF80U >> more) | (code >> (6 * more)));
  for (unsigned i = more; i-- > 0;) text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t i) {
    return (byte_at(bytes, big_endian ? i : i + 1) << 8U) | byte_at(bytes, big_endian ? i + 1 : i);
  };
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    unsigned code = unit(i);
    if ((code & 0xFC00U) == 0xD800U && i + 3 < bytes.size()) {
      i += 2;
      code = 0x10000U + ((code & 0x3FFU) << 10U) + (unit(i) & 0x3FFU);
    }
    append_utf8(text, code);
  }
  return text;
}

bool is_utf8(std::string_view bytes) {
  for (std::size_t i = 0; i < bytes.size();) {
    const int length = std::countl_one(static_cast<unsigned char>(bytes[i++]));
    if (length == 1 || length > 4) return false;
    for (int k = 1; k < length; ++k, ++i) {
      if (i == bytes.size() || (byte_at(bytes, i) & 0xC0U) != 0x80U) return false;
    }
  }
  return true;
}

std::string decode(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0')) {
    return from_utf16(bytes, false);
  }
  if (bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0')) return from_utf16(bytes, true);
  if (is_utf8(bytes)) return std::string{bytes};
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); ++i) append_utf8(text, byte_at(bytes, i));
  return text;
}

/// Takes a quoted cell off the front of `text`, if one is there and is closed.
bool take_quoted(std::string_view& text, std::string& cell, std::size_t& line) {
  std::string content;
  for (std::size_t i = 1; i < text.size(); ++i) {
    const bool is_quote = text[i] == '"';
    if (is_quote) ++i;
    if (is_quote && (i == text.size() || text[i] != '"')) {
      for (const char letter : content) line += letter == '\n' ? 1 : 0;
      cell = std::move(content);
      text.remove_prefix(i);
      return true;
    }
    content += text[i];
  }
  return false;
}

/// Takes a row and its line end off the front of `text`.
std::vector<std::string> take_row(std::string_view& text, char delimiter, std::size_t& line) {
  std::vector<std::string> cells(1);
  while (!text.empty() && text[0] != '\n') {
    const char letter = text[0];
    if (letter == '"' && trim(cells.back()).empty() && take_quoted(text, cells.back(), line))
      continue;
    text.remove_prefix(1);
    if (letter != delimiter && (delimiter != ' ' || letter != '\t')) {
      cells.back() += letter;
    } else if (delimiter != ' ' || !cells.back().empty()) {
      cells.emplace_back();
    }
  }
  if (!text.empty()) text.remove_prefix(1);
  ++line;
  return cells;
}

}  // namespace

std::string normalise_text(std::string_view bytes) {
  const std::string decoded = decode(bytes);
  constexpr auto replacements =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"\r\n", "\n"},
                                                                    {"\r", "\n"},
                                                                    {"\uFEFF", ""},
                                                                    {"\u200B", ""},
                                                                    {"\u00A0", " "},
                                                                    {"\x1A", ""}});
  std::string text;
  for (std::string_view rest = decoded; !rest.empty();) {
    std::pair change{rest.substr(0, 1), rest.substr(0, 1)};
    for (const auto& replacement : replacements) {
      if (!rest.starts_with(replacement.first)) continue;
      change = replacement;
      break;
    }
    text += change.second;
    rest.remove_prefix(change.first.size());
  }
  return text;
}

std::vector<DelimitedRow> split_rows(std::string_view text, char delimiter) {
  std::vector<DelimitedRow> rows;
  for (std::size_t line = 1; !text.empty();) {
    DelimitedRow row{.line = line};
    row.cells = take_row(text, delimiter, line);
    for (std::string& cell : row.cells) cell = std::string{trim(cell)};
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.empty() || row.cells[0].starts_with("# ") || row.cells[0].starts_with("```"))
      continue;
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace ksweep
