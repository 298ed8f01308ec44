#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/core/text.h"
#include "harness/results/exports.h"
#include "harness/results/figures.h"
#include "harness/results/report.h"

namespace ksweep {
namespace {

std::string text_cell(std::string text) {
  // Spreadsheets run a cell that starts with one of these as a formula.
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + "\"";
}

std::string figure_cell(const Figure& figure, const Record& record) {
  if (figure.type == Figure::Type::label) return text_cell(figure.label(record));
  const double number = figure.read(record);
  if (figure.type == Figure::Type::flag) return to_text(number != 0);
  return std::isnan(number) ? "" : fmt::format("{}", number);
}

std::string row(const Record& record, const Grid& grid, const std::vector<Figure>& saved) {
  std::vector<std::string> cells;
  for (const auto& [axis, value] : grid.expand(record.point)) {
    const bool is_text = std::holds_alternative<std::string>(value);
    cells.push_back(is_text ? text_cell(to_text(value)) : to_text(value));
  }
  cells.push_back(to_text(record.outcome));
  for (const Figure& figure : saved) cells.push_back(figure_cell(figure, record));
  cells.push_back(text_cell(join(record.remarks, "; ")));
  cells.push_back(record.inferred_from ? text_cell(to_text(*record.inferred_from)) : "");
  cells.push_back(text_cell(record.stage));
  cells.push_back(text_cell(first_line(record.evidence, 1000)));
  return join(cells, ",");
}

}  // namespace

std::string to_csv(const Results& results) {
  const std::vector<Figure> saved = figures(results);
  std::vector<std::string> titles = results.grid().names();
  const std::vector<std::string>& drawn = results.grid().draws().columns;
  titles.insert(titles.end(), drawn.begin(), drawn.end());
  titles.emplace_back("outcome");
  for (const Figure& figure : saved) titles.push_back(figure.name);
  titles.insert(titles.end(), {"remarks", "inferred_from", "stage", "evidence"});
  // CSV has no other place for it. A scenario's own column of that name keeps the name.
  std::string ending = "\n";
  if (ran_on_gpu(results.header)) {
    titles.emplace_back(std::ranges::count(titles, "device_name") == 0 ? "device_name"
                                                                       : "ksweep:device_name");
    ending = "," + text_cell(fact(results.header.provenance, "device_name")) + "\n";
  }
  for (std::string& title : titles) title = text_cell(title);

  std::string csv = join(titles, ",") + "\n";
  for (std::size_t index = 0; index < results.grid().size(); ++index) {
    csv += row(results.at(index), results.grid(), saved) + ending;
  }
  return csv;
}

}  // namespace ksweep
