#include "harness/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

struct Layout {
  std::size_t column;
  std::size_t width;
};

std::vector<Layout> lay_out(const Table& table) {
  std::vector<Layout> shown;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    std::size_t widest = 0;
    for (const Table::Row& row : table.rows) widest = std::max(widest, width(row.cells.at(i)));
    if (widest > 0) shown.push_back({i, std::max(widest, width(table.columns[i].title))});
  }
  return shown;
}

Table::Row titles(const Table& table) { return {map_each(table.columns, &Table::Column::title)}; }

std::string painted(const std::string& text, Table::Tone tone, Colour colour) {
  if (colour == Colour::off || tone == Table::Tone::plain || text.empty()) return text;
  constexpr std::array codes{0, 2, 33, 31, 32};  // In the order of Tone.
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<std::size_t>(tone)), text);
}

std::string text_line(const Table& table, const std::vector<Layout>& shown, const Table::Row& row,
                      Colour colour) {
  std::string line;
  for (const Layout& layout : shown) {
    std::string cell = row.cells[layout.column];
    const std::string padding(layout.width - width(cell), ' ');
    if (row.cell_tones.contains(layout.column))
      cell = painted(cell, row.cell_tones.at(layout.column), colour);
    const bool left = table.columns[layout.column].align == Table::Align::left;
    line += (left ? cell + padding : padding + cell) + "  ";
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return painted(line, row.tone, colour) + "\n";
}

std::string escape_markdown(std::string_view text) {
  const auto is_alphanumeric = [&](std::size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // An underscore inside a word marks nothing up.
    const bool inside_word = text[i] == '_' && is_alphanumeric(i - 1) && is_alphanumeric(i + 1);
    if (!inside_word && std::string_view{"\\`*_[]<>|~&$#@"}.find(text[i]) != std::string::npos) {
      escaped += '\\';
    }
    escaped += text[i];
  }
  return escaped;
}

std::string markdown_line(const std::vector<Layout>& shown, const Table::Row& row) {
  std::string line = "|";
  for (const Layout& layout : shown) line += " " + escape_markdown(row.cells[layout.column]) + " |";
  return line + "\n";
}

std::vector<std::string> cells_of(const std::vector<Layout>& shown, const Table::Row& row) {
  return map_each(shown, [&](const Layout& layout) { return row.cells[layout.column]; });
}

}  // namespace

std::vector<std::string> shown_titles(const Table& table) {
  return cells_of(lay_out(table), titles(table));
}

std::vector<std::vector<std::string>> shown_rows(const Table& table) {
  const std::vector<Layout> shown = lay_out(table);
  return map_each(table.rows, [&](const Table::Row& row) { return cells_of(shown, row); });
}

std::string render_text(const Table& table, Colour colour) {
  std::vector<std::string> blocks;
  if (!table.heading.empty()) blocks.push_back(join(table.heading, "\n") + "\n");
  if (const std::vector<Layout> shown = lay_out(table); !shown.empty()) {
    std::string& body = blocks.emplace_back(text_line(table, shown, titles(table), colour));
    for (const Table::Row& row : table.rows) body += text_line(table, shown, row, colour);
  }
  if (const auto lines = joined(table.footer, table.details); !lines.empty())
    blocks.push_back(join(lines, "\n") + "\n");
  return join(blocks, "\n");
}

std::string render_markdown(const Table& table) {
  const auto paragraph = [](const std::string& line) {
    return escape_markdown(replace_all(line, "\n", " ")) + "\n";
  };
  std::vector<std::string> blocks = map_each(table.heading, paragraph);
  if (const std::vector<Layout> shown = lay_out(table); !shown.empty()) {
    std::string& body = blocks.emplace_back(markdown_line(shown, titles(table)) + "|");
    for (const Layout& layout : shown) {
      body += table.columns[layout.column].align == Table::Align::left ? " :-- |" : " --: |";
    }
    body += "\n";
    for (const Table::Row& row : table.rows) body += markdown_line(shown, row);
  }
  append(blocks, map_each(table.footer, paragraph));
  if (!table.details.empty()) {
    blocks.emplace_back("<details><summary>Details</summary>\n");
    append(blocks, map_each(table.details, paragraph));
    blocks.emplace_back("</details>\n");
  }
  return join(blocks, "\n");
}

std::string render_markdown(const std::vector<Table>& tables) {
  return join(map_each(tables, [](const Table& table) { return render_markdown(table); }), "\n");
}

}  // namespace ksweep
