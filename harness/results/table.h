#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ksweep {

enum class Colour : std::uint8_t { off, on };

/// Text in rows and columns, for people.
struct Table {
  enum class Align : std::uint8_t { left, right };
  enum class Tone : std::uint8_t { plain, quiet, warning, fault };

  struct Column {
    std::string title;
    Align align = Align::left;
  };
  struct Row {
    std::vector<std::string> cells;
    Tone tone = Tone::plain;
  };

  std::vector<std::string> heading;
  std::vector<Column> columns;
  std::vector<Row> rows;
  std::vector<std::string> footer;
};

/// Both leave out columns that are empty in every row.
std::string render_text(const Table& table, Colour colour);
std::string render_markdown(const Table& table);

}  // namespace ksweep
