#include "harness/cases/delimited.h"

#include <csv.h>
#include <iconv.h>
#include <magic.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "harness/core/errors.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using Cells = std::vector<std::string>;

/// libmagic names the encoding. ICU and uchardet guess by the frequency of letters, and so misread
/// tables that are nearly all digits.
std::string to_utf8(std::string bytes, const std::string& name) {
  if (bytes.empty()) return bytes;
  const std::unique_ptr<magic_set, void (*)(magic_t)> magic{magic_open(MAGIC_MIME_ENCODING),
                                                            magic_close};
  std::size_t unread = bytes.size();
  magic_setparam(magic.get(), MAGIC_PARAM_ENCODING_MAX, &unread);
  magic_load(magic.get(), "/dev/null");  // Encodings need no database.
  const char* const encoding = magic_buffer(magic.get(), bytes.data(), bytes.size());
  iconv_t converter = iconv_open("UTF-8", encoding == nullptr ? "none" : encoding);
  std::string text(2 * unread, '\0');
  if (reinterpret_cast<std::intptr_t>(converter) != -1) {
    char* from = bytes.data();
    char* to = text.data();
    std::size_t room = text.size();
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    text.resize(text.size() - room);
  }
  if (unread == 0) return text;
  throw InputError(name +
                   " is not UTF-8, Latin-1, or UTF-16 with a byte order mark, so its letters are "
                   "in doubt; save it as UTF-8");
}

/// The first row of `text`, and its length with its line end. Empty if its quotes are malformed.
std::optional<std::pair<Cells, std::size_t>> first_row(std::string_view text, char delimiter,
                                                       char quote) {
  std::pair<Cells, bool> row;  // And whether it has ended.
  const auto add_cell = [](void* cell, std::size_t size, void* to) {
    static_cast<decltype(row)*>(to)->first.emplace_back(trim({static_cast<char*>(cell), size}));
  };
  const auto end_row = [](int /*letter*/, void* to) {
    static_cast<decltype(row)*>(to)->second = true;
  };
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_REPALL_NL);
  csv_set_delim(&parser, delimiter);
  csv_set_quote(&parser, quote);
  std::size_t length = 0;
  while (!row.second && length < text.size() && csv_error(&parser) == CSV_SUCCESS) {
    const std::size_t line = text.find('\n', length) + 1 - length;
    csv_set_blk_size(&parser, length + line);  // It would grow a long cell 128 bytes at a time.
    csv_parse(&parser, &text[length], line, add_cell, end_row, &row);
    length += line;
  }
  csv_free(&parser);
  return row.second ? std::optional{std::pair{std::move(row.first), length}} : std::nullopt;
}

}  // namespace

std::string normalise_text(std::string_view bytes, const std::string& name) {
  std::string text = replace_all(to_utf8(std::string{bytes}, name), "\r\n", "\n");
  for (const char* const unseen : {"\uFEFF", "\u200B", "\x1A"})
    text = replace_all(text, unseen, "");
  return replace_all(replace_all(text, "\r", "\n"), "\u00A0", " ");
}

std::vector<DelimitedRow> split_rows(std::string text, char delimiter) {
  text += '\n';
  if (delimiter == ' ') std::ranges::replace(text, '\t', ' ');
  std::vector<DelimitedRow> rows;
  std::size_t line = 1;
  for (std::string_view rest = text; !rest.empty();) {
    // In a row such as 5" disk,1 a quote is just a letter. No text has the byte 0xFF.
    auto row = first_row(rest, delimiter, '"');
    auto [cells, length] = row ? *std::move(row) : first_row(rest, delimiter, '\xFF').value();
    if (delimiter == ' ') std::erase(cells, "");
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (!cells.empty() && !cells[0].starts_with("```")) {
      const std::string_view source = trim(rest.substr(0, length));
      rows.push_back({line, std::move(cells), source.starts_with("# ") || source == "#"});
      if (const std::size_t end = source.find('\n'); end != std::string_view::npos)
        rows.back().first_of_lines = source.substr(0, end);
    }
    line += std::ranges::count(rest.substr(0, length), '\n');
    rest.remove_prefix(length);
  }
  return rows;
}

}  // namespace ksweep
