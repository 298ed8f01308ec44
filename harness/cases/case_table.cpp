#include "harness/cases/case_table.h"

#include <algorithm>
#include <cctype>
#include <ranges>
#include <utility>

#include "harness/cases/values.h"
#include "harness/core/json.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using Cells = std::vector<std::string>;

constexpr std::size_t most_columns = 1000;

[[noreturn]] void refuse_columns(const std::string& name) {
  throw InputError("{} has a row past the limit of {}; keep the axes and a few labels", name,
                   counted(most_columns, "column"));
}

/// A glance at the bytes, since decoding and splitting them costs many times their size.
void refuse_if_far_too_large(std::string_view bytes, const std::string& name) {
  std::size_t rows = 0;
  std::size_t words = 0;  // In this line.
  bool in_word = false;
  for (const char byte : bytes) {
    if (byte == '\0') continue;  // Half of a letter in UTF-16.
    const bool was_in_word =
        std::exchange(in_word, std::isalnum(static_cast<unsigned char>(byte)) != 0);
    if (in_word && !was_in_word && ++words > 10 * most_columns) refuse_columns(name);
    // A JSON array may have all its rows on one line, and each ends with a brace.
    if ((byte == '\n' || byte == '\r' || byte == '}') && std::exchange(words, 0) > 0 &&
        ++rows > 2 * max_axis_values)
      throw InputError("{} passes the limit of {}; split the file", name,
                       counted(max_axis_values, "case"));
  }
}

std::ptrdiff_t axes_named(const Cells& cells, const ScenarioInfo& scenario) {
  return std::ranges::count_if(
      cells, [&](const std::string& cell) { return axis_titled(cell, scenario) != nullptr; });
}

/// The width of the first row after this one that is no comment, or zero.
std::size_t width_below(const std::vector<DelimitedRow>& rows, std::size_t place) {
  const auto next =
      std::ranges::find(rows | std::views::drop(place + 1), false, &DelimitedRow::is_comment);
  return next == rows.end() ? 0 : next->cells.size();
}

/// NumPy saves the header as a comment. But # may also be the title over the rows' numbers.
Cells as_header(const std::vector<DelimitedRow>& rows, std::size_t place) {
  Cells cells = rows[place].cells;
  if (!rows[place].is_comment) return cells;
  if (cells[0] != "#") {
    cells[0] = trim(cells[0].substr(1));
  } else if (width_below(rows, place) < cells.size()) {
    cells.erase(cells.begin());
  }
  return cells;
}

/// Zero if the row names no axis. Any other row is a better header than a comment.
std::ptrdiff_t score_as_header(const std::vector<DelimitedRow>& rows, std::size_t place,
                               const ScenarioInfo& scenario) {
  const Cells cells = as_header(rows, place);
  const std::ptrdiff_t named = axes_named(cells, scenario);
  // A title such as "sizes m k n" names as many, but has no row of its own width beneath it.
  const bool fits = width_below(rows, place) == cells.size();
  if (named == 0 || rows[place].is_comment) return fits ? named : 0;
  return std::ssize(scenario.axes) + (2 * named) + (fits ? 1 : 0);
}

/// pandas prints two spaces or more between columns, and no title over its index.
std::string with_tabs_for_gaps(std::string_view text) {
  std::string tabbed;
  for (std::size_t gap = text.find("  "); gap != std::string_view::npos; gap = text.find("  ")) {
    tabbed.append(text.substr(0, gap)).push_back('\t');
    text.remove_prefix(std::min(text.find_first_not_of(' ', gap), text.size()));
  }
  return tabbed.append(text);
}

/// pandas prints the name of an index on a line of its own, under the header.
void adopt_index_name(CaseTable& table) {
  const auto next = table.rows.begin() + static_cast<std::ptrdiff_t>(table.header) + 1;
  if (next == table.rows.end() || next->cells.size() != 1 || next->is_comment) return;
  table.rows[table.header].cells[0] = next->cells[0];
  table.rows.erase(next);
}

/// Less the "[2 rows x 5 columns]" that pandas may print last.
std::string without_dimensions(std::string text, const std::string& name) {
  const std::size_t last = text.rfind("\n[");
  if (last == std::string::npos || !trim(text).ends_with(" columns]")) return text;
  if (has_text(text, " ..."))
    throw InputError(
        "{} is a DataFrame that pandas cut short with '...'; save it with to_csv or to_string",
        name);
  return text.erase(last);
}

/// Where a table is merely aligned to the right, only some of its rows start with a gap.
bool is_indexed(CaseTable& table) {
  if (!table.titles()[0].empty()) return false;
  adopt_index_name(table);
  return std::ranges::all_of(table.rows | std::views::drop(table.header + 1), [&](const auto& row) {
    return row.is_comment || row.cells.size() == table.titles().size();
  });
}

/// Returns its score, which is 0 if no row will do.
std::ptrdiff_t choose_header(CaseTable& table, const ScenarioInfo& scenario) {
  std::ptrdiff_t score = 0;
  for (std::size_t i = 0, tried = 0; i < table.rows.size() && tried < 100; ++i) {
    // Only the last of several comments can be a header.
    if (table.rows[i].is_comment && i + 1 < table.rows.size() && table.rows[i + 1].is_comment)
      continue;
    tried += table.rows[i].is_comment ? 0 : 1;
    if (const std::ptrdiff_t own = score_as_header(table.rows, i, scenario); own > score) {
      table.header = i;
      score = own;
    }
  }
  return score;
}

/// The header is the row that names most axes, under the delimiter that lets it.
CaseTable find_delimited(const std::string& text, const ScenarioInfo& scenario) {
  CaseTable best;
  std::ptrdiff_t best_score = 0;
  for (const std::string_view gap : {",", ";", "\t", "|", "  ", " "}) {
    const bool wide = gap.size() > 1;
    CaseTable table{.delimiter = wide ? '\t' : gap[0]};
    table.rows = split_rows(wide ? with_tabs_for_gaps(text) : text, table.delimiter);
    std::ptrdiff_t score = choose_header(table, scenario);
    if (score == 0 || (wide && !is_indexed(table))) continue;
    if (wide) score = score_as_header(table.rows, table.header, scenario);
    if (score <= best_score) continue;
    best = std::move(table);
    best_score = score;
  }
  if (best_score > 0) best.rows[best.header].cells = as_header(best.rows, best.header);
  return best;
}

void add_object(CaseTable& table, std::size_t line, const Json& object, const std::string& name) {
  if (!object.is_object()) throw FormatError("no object");
  if (object.size() > most_columns || table.titles().size() > most_columns) refuse_columns(name);
  Cells cells;
  for (const auto& [key, value] : object.items()) {
    Cells& titles = table.rows[0].cells;
    const auto column = static_cast<std::size_t>(std::ranges::find(titles, key) - titles.begin());
    if (column == titles.size()) titles.push_back(key);
    cells.resize(std::max(cells.size(), column + 1));
    if (!value.is_null())
      cells[column] = value.is_string() ? value.get<std::string>() : dump(value);
  }
  table.rows.push_back({line, std::move(cells)});
}

CaseTable read_json_lines(const std::string& text, const std::string& name) {
  CaseTable table{.rows = {{.line = 1}}};
  std::size_t number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++number;
    try {
      if (!line.empty() && !line.starts_with('#'))
        add_object(table, number, parse_json(line), name);
    } catch (const FormatError&) {
      throw InputError(
          R"({}:{}: '{}' is not a JSON object; write one on each line, like {{"m": 64}})", name,
          number, first_line(line, 60));
    }
  }
  return table;
}

/// As pandas' to_json(orient="records") writes it. An object's place serves as its line.
CaseTable read_json_array(const std::string& text, const std::string& name) try {
  CaseTable table{.rows = {{.line = 1}}};
  for (const Json& object : parse_json(text)) add_object(table, table.rows.size(), object, name);
  return table;
} catch (const FormatError&) {
  throw InputError(
      R"({} is not a JSON array of objects; write it like [{{"m": 64}}, {{"m": 128}}])", name);
}

CaseTable read_table(const std::string& text, const std::string& name,
                     const ScenarioInfo& scenario) {
  const std::string_view start = trim(text);
  if (start.starts_with('{')) return read_json_lines(text, name);
  const bool is_array = start.starts_with('[') && trim(start.substr(1)).starts_with('{');
  return is_array ? read_json_array(text, name) : find_delimited(text, scenario);
}

}  // namespace

const Axis* axis_titled(const std::string& title, const ScenarioInfo& scenario) {
  std::string plain = lower(title);
  std::ranges::replace_if(plain, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  const Axis* found = nullptr;
  for (const Axis& axis : scenario.axes) {
    if (axis.name == title) return &axis;
    if (lower(axis.name) == plain) found = &axis;
  }
  return found;
}

CaseTable find_case_table(std::string_view bytes, const std::string& name,
                          const ScenarioInfo& scenario) {
  if (bytes.starts_with("PK\x03\x04")) throw InputError(name + " is a workbook; save it as CSV");
  refuse_if_far_too_large(bytes, name);
  const std::string text = without_dimensions(normalise_text(bytes, name), name);
  CaseTable table = read_table(text, name, scenario);
  if (table.rows.empty() || axes_named(table.titles(), scenario) == 0) {
    throw InputError("{} has no header; start it with a row of names from {}", name,
                     join(map_each(scenario.axes, &Axis::name), ", "));
  }
  if (table.titles().size() > most_columns) refuse_columns(name);
  return table;
}

}  // namespace ksweep
