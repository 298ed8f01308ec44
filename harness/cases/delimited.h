#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

/// Text files of rows, as editors and spreadsheets save them.
namespace ksweep {

/// UTF-8 with \n line ends and plain spaces, from UTF-8, UTF-16 or Latin-1, with any BOM or line
/// end. Throws InputError, about `name`, for any other encoding.
std::string normalise_text(std::string_view bytes, const std::string& name);

struct DelimitedRow {
  std::size_t line = 0;
  std::vector<std::string> cells;  ///< Trimmed and unquoted, less the empty ones at the end.
  bool is_comment = false;         ///< It starts with "# ", outside quotes.
  std::string first_of_lines;      ///< As it is written, if quotes make the row span several.
};

/// The rows that hold anything and are no ``` fence. A delimiter of ' ' means any run of blanks.
std::vector<DelimitedRow> split_rows(std::string text, char delimiter);

}  // namespace ksweep
