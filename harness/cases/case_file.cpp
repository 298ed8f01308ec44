#include "harness/cases/case_file.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "harness/cases/case_table.h"
#include "harness/cases/labels.h"
#include "harness/cases/scenario_rules.h"
#include "harness/cases/values.h"
#include "harness/core/events.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {
namespace {

/// "1,024", "1 024" and "1,5": digits whose separator means one thing here and another elsewhere.
bool has_doubtful_separator(const std::string& cell) {
  return cell.find_first_not_of("0123456789-., '") == std::string::npos &&
         cell.find_first_of(", '") != std::string::npos;
}

Value parse_cell(const Axis& axis, const std::string& cell) {
  if (cell.empty()) throw InputError("{} is empty; give it a value", axis.name);
  const std::size_t point = cell.find('.');
  // No count of thousands starts with a zero, or has four digits before its separator.
  const bool may_be_thousands =
      axis.kind == Axis::Kind::size || (axis.name == calls_column && point < 4 && cell[0] != '0');
  const bool thousands = may_be_thousands && point != std::string::npos &&
                         cell.size() - point == 4 && parse_real(cell);
  if (has_doubtful_separator(cell) || thousands) {
    throw InputError(
        "{} is '{}', whose separator could mark thousands or decimals; write it like 1024 or 1.5",
        axis.name, cell);
  }
  if (const std::size_t mantissa = lower(cell).find('e');
      axis.kind == Axis::Kind::size && mantissa != std::string::npos && parse_real(cell)) {
    // NumPy writes 64 as 6.400000000000000000e+01.
    if (mantissa > 17) return parse_cell(axis, fmt::format("{}", parse_real(cell).value_or(0)));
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

/// The line under a Markdown table's header.
bool is_rule(const DelimitedRow& row) {
  const std::string text = join(row.cells, "");
  return !text.empty() && text.find_first_not_of("-:") == std::string::npos;
}

class CaseReader {
 public:
  CaseReader(const CaseTable& table, const ScenarioInfo& scenario, std::vector<std::string> given)
      : table_(&table),
        scenario_(&scenario),
        given_(std::move(given)),
        line_(table.rows[table.header].line) {
    for (std::size_t i = table.header + 1; i < table.rows.size(); ++i) {
      const DelimitedRow& row = table.rows[i];
      if (!row.is_comment && row.cells != table.titles() && !is_rule(row)) body_.push_back(&row);
    }
  }

  /// The line that an error is about.
  [[nodiscard]] std::size_t line() const { return line_; }
  /// With their lines.
  [[nodiscard]] const auto& warnings() const { return warnings_; }

  Draws read() {
    for (std::size_t column = 0; column < table_->titles().size(); ++column) add_column(column);
    if (!doubtful_labels_.empty()) {
      warnings_.emplace_back(line_, "these columns are not axes, and only label the cases: " +
                                        first_line(join(doubtful_labels_, ", "), 200));
    }
    if (body_.empty()) throw InputError("the header has no cases beneath it; add a row");
    look_for_lost_rows();
    for (const DelimitedRow* const row : body_) add_row(*row);
    return draws_;
  }

 private:
  struct Column {
    std::size_t place;
    const Axis* axis;  ///< Null for a label.
    bool is_weight = false;
  };

  [[nodiscard]] bool reads_as_a_case(const std::vector<std::string>& cells) const try {
    if (cells.size() != table_->titles().size()) return false;
    bool has_number = false;
    for (const Column& column : columns_) {
      if (column.axis == nullptr) continue;
      const Value value = parse_cell(*column.axis, cells[column.place]);
      has_number = has_number || !std::holds_alternative<std::string>(value);
    }
    return has_number;
  } catch (const InputError&) {
    return false;
  }

  void look_for_lost_rows() {
    const auto is_number = [](const std::string& cell) { return parse_real(cell).has_value(); };
    for (std::size_t i = 0; i < table_->rows.size(); ++i) {
      const DelimitedRow& row = table_->rows[i];
      line_ = row.line;
      if (row.is_comment && i > table_->header && reads_as_a_case(row.cells)) {
        warnings_.emplace_back(line_,
                               "this row starts with '# ', so it is taken for a comment and does "
                               "not run; if that is its label, put the label in quotes");
      } else if (!row.is_comment && i < table_->header &&
                 (std::ranges::all_of(row.cells, is_number) || reads_as_a_case(row.cells))) {
        throw InputError("this row of numbers is above the header; move it below");
      }
    }
  }

  void add_column(std::size_t place) {
    const std::string& title = table_->titles()[place];
    if (title.empty()) return;  // A spreadsheet's margin, or pandas' index.
    const Axis* const axis = axis_titled(title, *scenario_);
    std::string name = axis == nullptr ? lower(title) : axis->name;
    if (axis == nullptr && is_name_of_result(name)) name = "label_" + name;
    if (contains(draws_.columns, name)) {
      throw InputError("the header has {} twice; remove one", name);
    }
    const bool is_weight = axis == nullptr && name == calls_column && holds_weights(place);
    if (axis == nullptr && name != calls_column) examine_label(place);
    draws_.weighted = draws_.weighted || is_weight;
    draws_.columns.push_back(name);
    columns_.push_back({place, axis, is_weight});
  }

  static std::string cell_of(const DelimitedRow& row, std::size_t place) {
    return place < row.cells.size() ? row.cells[place] : "";
  }

  bool holds_weights(std::size_t place) {
    const auto odd = std::ranges::find_if(body_, [place](const DelimitedRow* row) {
      const double number = parse_real(cell_of(*row, place)).value_or(-1);
      return number < 0 || number > 1e15;
    });
    if (odd == body_.end()) return true;
    warnings_.emplace_back(
        (*odd)->line,
        fmt::format("calls is '{}', so that column is only a label; to weight the cases by it, "
                    "give each a number from 0 up, like 1024",
                    first_line(cell_of(**odd, place), 40)));
    return false;
  }

  void examine_label(std::size_t place) {
    LabelColumn column{.title = table_->titles()[place]};
    for (const DelimitedRow* const row : body_) {
      if (!cell_of(*row, place).empty()) column.cells.push_back(row->cells[place]);
    }
    std::vector<Axis> unlisted = scenario_->axes;
    for (const std::string& title : table_->titles()) {
      if (const Axis* const listed = axis_titled(title, *scenario_))
        std::erase_if(unlisted, [&](const Axis& axis) { return axis.name == listed->name; });
    }
    if (!is_name_of_result(lower(column.title))) require_a_label(column, unlisted, given_);
    if (looks_like_an_axis(column)) doubtful_labels_.push_back(column.title);
  }

  /// A ditto mark opens a quotation, which swallows the rows up to the next one.
  void refuse_swallowed_row(const DelimitedRow& row) const {
    if (row.first_of_lines.empty() ||
        !reads_as_a_case(split(row.first_of_lines, table_->delimiter)))
      return;
    throw InputError(
        "a quote here joins this row to the next; write the label out, or double the quote inside "
        "quotes");
  }

  void add_row(const DelimitedRow& row) {
    line_ = row.line;
    if (draws_.rows.size() == max_axis_values) {
      throw InputError("the cases pass the limit of {}; split the file",
                       with_commas(max_axis_values));
    }
    if (const std::size_t width = table_->titles().size(); row.cells.size() > width) {
      throw InputError("this row has {} and the header {}; look for a stray separator, as in 1,024",
                       counted(row.cells.size(), "cell"), width);
    }
    refuse_swallowed_row(row);
    std::vector<Value>& values = draws_.rows.emplace_back();
    for (const auto& [place, axis, is_weight] : columns_) {
      const std::string cell = cell_of(row, place);
      if (axis == nullptr && &row == body_.back() &&
          (lower(cell) == "total" || lower(cell) == "sum")) {
        throw InputError(
            "the last row is labelled '{}', and does not look like a case; remove it or rename it",
            cell);
      }
      if (is_weight) values.push_back(parse_cell({.name = calls_column}, cell));
      if (!is_weight) values.push_back(axis == nullptr ? Value{cell} : parse_cell(*axis, cell));
    }
  }

  const CaseTable* table_;
  const ScenarioInfo* scenario_;
  std::vector<std::string> given_;
  std::size_t line_;
  std::vector<const DelimitedRow*> body_;
  std::vector<Column> columns_;
  std::vector<std::string> doubtful_labels_;
  std::vector<std::pair<std::size_t, std::string>> warnings_;
  Draws draws_{.axis = "case"};
};

}  // namespace

CaseFile parse_case_file(std::string_view bytes, const std::string& name,
                         const ScenarioInfo& scenario, const std::vector<std::string>& given) {
  const CaseTable table = find_case_table(bytes, name, scenario);
  CaseReader reader{table, scenario, given};
  try {
    CaseFile file{.draws = reader.read()};
    for (const auto& [line, text] : reader.warnings() | std::views::take(10))
      file.warnings.push_back(fmt::format("{}:{}: {}", name, line, text));
    return file;
  } catch (const InputError& error) {
    throw error_in_line(name, reader.line(), error.what());
  }
}

}  // namespace ksweep
