#include "harness/cases/case_file.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "harness/cases/delimited.h"
#include "harness/cases/values.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {
namespace {

/// Whatever the letter case, and with spaces or hyphens for underscores.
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
    if ((byte == '\n' || byte == '\r') && std::exchange(words, 0) > 0 &&
        ++rows > 2 * max_axis_values)
      throw InputError("{} passes the limit of {}; split the file", name,
                       counted(max_axis_values, "case"));
  }
}

struct Table {
  std::vector<DelimitedRow> rows;
  std::size_t header = 0;
  std::ptrdiff_t axes_named = 0;
};

/// The header is the row that names most axes, under the delimiter that lets it.
Table find_table(const std::string& text, const ScenarioInfo& scenario) {
  Table best;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    Table table{.rows = split_rows(text, delimiter)};
    for (std::size_t i = 0; i < std::min<std::size_t>(table.rows.size(), 100); ++i) {
      const std::vector<std::string>& cells = table.rows[i].cells;
      const auto named = std::ranges::count_if(
          cells, [&](const std::string& cell) { return axis_titled(cell, scenario) != nullptr; });
      // A title such as "sizes m k n" names as many, but has no row of its own width beneath it.
      const bool fits = i + 1 < table.rows.size() && table.rows[i + 1].cells.size() == cells.size();
      const std::ptrdiff_t score = named == 0 ? 0 : (2 * named) + (fits ? 1 : 0);
      if (score > table.axes_named) {
        table.header = i;
        table.axes_named = score;
      }
    }
    if (table.axes_named > best.axes_named) best = std::move(table);
  }
  return best;
}

/// "1,024", "1 024" and "1,5": digits whose separator means one thing here and another elsewhere.
bool has_doubtful_separator(const std::string& cell) {
  return cell.find_first_not_of("0123456789-., '") == std::string::npos &&
         cell.find_first_of(", '") != std::string::npos;
}

Value parse_cell(const Axis& axis, const std::string& cell) {
  if (cell.empty()) throw InputError("{} is empty; give it a value", axis.name);
  const std::size_t point = cell.find('.');
  const bool thousands = axis.kind == Axis::Kind::size && point != std::string::npos &&
                         cell.size() - point == 4 && parse_real(cell);
  if (has_doubtful_separator(cell) || thousands) {
    throw InputError(
        "{} is '{}', whose separator could mark thousands or decimals; write it like 1024 or 1.5",
        axis.name, cell);
  }
  if (axis.kind == Axis::Kind::size && lower(cell).find('e') != std::string::npos &&
      parse_real(cell)) {
    throw InputError("{} is '{}', which a spreadsheet may have rounded; write all its digits",
                     axis.name, cell);
  }
  for (const std::string& choice : axis.choices) {
    if (lower(choice) == lower(cell)) return choice;
  }
  if (lower(cell) == "true" || lower(cell) == "false") return parse_value(axis, lower(cell));
  // Spreadsheets and pandas write 64 as 64.0.
  const bool whole = axis.kind == Axis::Kind::size && point != std::string::npos &&
                     cell.find_first_not_of('0', point + 1) == std::string::npos;
  return parse_value(axis, whole ? cell.substr(0, point) : cell);
}

class CaseReader {
 public:
  CaseReader(const Table& table, const ScenarioInfo& scenario)
      : table_(&table), scenario_(&scenario), line_(table.rows[table.header].line) {}

  /// The line that an error is about.
  [[nodiscard]] std::size_t line() const { return line_; }

  Draws read() {
    const std::vector<std::string>& titles = table_->rows[table_->header].cells;
    for (std::size_t column = 0; column < titles.size(); ++column) add_column(column);
    for (std::size_t i = 0; i < table_->rows.size(); ++i) {
      const DelimitedRow& row = table_->rows[i];
      line_ = row.line;
      if (i < table_->header && looks_like_a_case(row)) {
        throw InputError("this row of numbers is above the header; move it below");
      }
      if (i > table_->header && row.cells != titles && !is_rule(row)) add_row(row, titles.size());
    }
    if (draws_.rows.empty()) throw InputError("the header has no cases beneath it; add a row");
    return draws_;
  }

 private:
  static bool looks_like_a_case(const DelimitedRow& row) {
    return std::ranges::all_of(row.cells,
                               [](const std::string& c) { return parse_real(c).has_value(); });
  }

  /// The line under a Markdown table's header.
  static bool is_rule(const DelimitedRow& row) {
    return join(row.cells, "").find_first_not_of("-:") == std::string::npos;
  }

  void add_column(std::size_t column) {
    const std::string& title = table_->rows[table_->header].cells[column];
    if (title.empty()) return;  // A spreadsheet's margin, or pandas' index.
    const Axis* const axis = axis_titled(title, *scenario_);
    const std::string name = axis == nullptr ? lower(title) : axis->name;
    if (contains(draws_.columns, name)) {
      throw InputError("the header has {} twice; remove one", name);
    }
    if (axis == nullptr) require_a_label(title, column);
    draws_.columns.push_back(name);
    columns_.emplace_back(column, axis);
  }

  /// A column of numbers under an unknown name is more likely a misspelt axis, whose default would
  /// then be timed in its place. It can be a label only if no such axis is left.
  void require_a_label(const std::string& title, std::size_t column) const {
    const std::vector<std::string>& titles = table_->rows[table_->header].cells;
    const std::vector<std::string>& last = table_->rows.back().cells;
    if (column >= last.size() || !parse_real(last[column])) return;
    std::vector<std::string> unlisted;
    for (const Axis& axis : scenario_->axes) {
      const bool listed = std::ranges::any_of(titles, [&](const std::string& other) {
        return axis_titled(other, *scenario_) == &axis;
      });
      const bool numeric = axis.kind == Axis::Kind::size || axis.kind == Axis::Kind::any;
      if (!listed && numeric && !axis.optional && axis.name != "threads")
        unlisted.push_back(axis.name);
    }
    if (!unlisted.empty()) {
      throw InputError(unknown_name("column", title, unlisted) + ", or remove the column");
    }
  }

  void add_row(const DelimitedRow& row, std::size_t width) {
    if (draws_.rows.size() == max_axis_values) {
      throw InputError("the cases pass the limit of {}; split the file",
                       with_commas(max_axis_values));
    }
    if (row.cells.size() > width) {
      throw InputError("this row has {} and the header {}; look for a stray separator, as in 1,024",
                       counted(row.cells.size(), "cell"), width);
    }
    std::vector<Value>& values = draws_.rows.emplace_back();
    for (const auto& [column, axis] : columns_) {
      const std::string cell = column < row.cells.size() ? row.cells[column] : "";
      if (axis == nullptr && &row == &table_->rows.back() &&
          (lower(cell) == "total" || lower(cell) == "sum")) {
        throw InputError(
            "the last row is labelled '{}', and looks like no case; remove it or rename it", cell);
      }
      values.push_back(axis == nullptr ? Value{cell} : parse_cell(*axis, cell));
    }
  }

  const Table* table_;
  const ScenarioInfo* scenario_;
  std::size_t line_;
  std::vector<std::pair<std::size_t, const Axis*>> columns_;
  Draws draws_{.axis = "case"};
};

}  // namespace

Draws parse_case_file(std::string_view bytes, const std::string& name,
                      const ScenarioInfo& scenario) {
  if (bytes.starts_with("PK\x03\x04")) throw InputError(name + " is a workbook; save it as CSV");
  refuse_if_far_too_large(bytes, name);
  const Table table = find_table(normalise_text(bytes, name), scenario);
  if (table.axes_named == 0) {
    throw InputError("{} has no header; start it with a row of names from {}", name,
                     join(map_each(scenario.axes, &Axis::name), ", "));
  }
  if (table.rows[table.header].cells.size() > most_columns) refuse_columns(name);
  CaseReader reader{table, scenario};
  try {
    return reader.read();
  } catch (const InputError& error) {
    throw InputError("{}:{}: {}", name, reader.line(), error.what());
  }
}

}  // namespace ksweep
