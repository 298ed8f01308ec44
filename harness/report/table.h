#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ksweep {

enum class Colour : std::uint8_t { off, on };

/// Text in rows and columns, for people.
struct Table {
  enum class Align : std::uint8_t { left, right };
  enum class Tone : std::uint8_t { plain, quiet, warning, fault, good };

  struct Column {
    std::string title;
    Align align = Align::left;
  };
  struct Row {
    std::vector<std::string> cells;
    Tone tone = Tone::plain;
    std::map<std::size_t, Tone> cell_tones;  ///< By column, in a row that is plain.
  };

  std::vector<std::string> heading;
  std::vector<Column> columns;
  std::vector<Row> rows;
  std::vector<std::string> footer;
  std::vector<std::string> details;  ///< More of the footer, which Markdown folds away.
};

/// These all leave out columns that are empty in every row.
std::vector<std::string> shown_titles(const Table& table);
std::vector<std::vector<std::string>> shown_rows(const Table& table);
std::string render_text(const Table& table, Colour colour);
std::string render_markdown(const Table& table);
std::string render_markdown(const std::vector<Table>& tables);

}  // namespace ksweep
