#include <csv.h>
#include <fmt/format.h>

#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/export/exports.h"
#include "harness/export/run_columns.h"
#include "harness/report/report.h"

namespace ksweep {
namespace {

std::string text_cell(std::string text) {
  // Spreadsheets run a cell that starts with one of these as a formula.
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"\r\n") == std::string::npos) return text;
  std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), '\0');
  csv_write(quoted.data(), quoted.size(), text.data(), text.size());
  return quoted;
}

std::string cell(const Column& column, const Record& record) {
  const Json value = column.read(record);
  if (value.is_null()) return "";
  if (column.type == Column::Type::real) return fmt::format("{}", value.get<double>());
  if (value.is_array()) return text_cell(join(value, "; "));
  if (value.is_object()) return text_cell(to_text(value.get<Case>()));
  if (!value.is_string()) return dump(value);
  const auto text = value.get<std::string>();
  return text_cell(column.type == Column::Type::note ? first_line(text, 1000) : text);
}

}  // namespace

std::string to_csv(const Results& results) {
  const Grid& grid = results.grid();
  std::vector<std::string> titles = grid.expanded_names();
  std::vector<Column> columns = columns_of(results, Column::Type::note);
  append(titles, map_each(columns, &Column::name));
  if (ran_on_gpu(results.header)) {  // CSV has no other place for it.
    titles.push_back(free_name("device_name", titles));
    columns.push_back({titles.back(), Column::Type::label, [&](const Record&) {
                         return fact(results.header.provenance, "device_name");
                       }});
  }
  for (std::string& title : titles) title = text_cell(title);

  std::string csv = join(titles, ",") + "\n";
  for (std::size_t index = 0; index < grid.size(); ++index) {
    if (results.is_hole(index)) continue;
    const Record record = results.at(index);
    std::vector<std::string> cells;
    for (const auto& [axis, value] : grid.expand(record.point))
      cells.push_back(std::holds_alternative<std::string>(value) ? text_cell(to_text(value))
                                                                 : to_text(value));
    for (const Column& column : columns) cells.push_back(cell(column, record));
    csv += join(cells, ",") + "\n";
  }
  return csv;
}

}  // namespace ksweep
