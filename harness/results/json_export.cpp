#include <fmt/format.h>

#include "harness/results/exports.h"
#include "harness/results/figures.h"
#include "harness/results/schema.h"

namespace ksweep {
namespace {

Json encode_figure(const Figure& figure, const Record& record) {
  const double number = figure.read(record);
  if (figure.type == Figure::Type::label) return number < 0 ? Json() : Json(figure.label(record));
  if (figure.type == Figure::Type::flag) return number != 0;
  if (figure.type == Figure::Type::count) return static_cast<std::int64_t>(number);
  return encode_real(number);
}

Json milliseconds(const std::vector<double>& nanoseconds) {
  Json json = Json::array();
  for (const double time : nanoseconds) json.push_back(time / 1e6);
  return json;
}

Json encode_row(const Record& record, const Grid& grid, const std::vector<Figure>& saved) {
  Json row{{"case", encode_case(grid.expand(record.point))}, {"outcome", to_text(record.outcome)}};
  for (const Figure& figure : saved) row[figure.name] = encode_figure(figure, record);
  const Measurement* const timing = valid_timing(record);
  row["remarks"] = record.remarks;
  row["inferred_from"] = record.inferred_from ? encode_case(*record.inferred_from) : Json();
  row["stage"] = record.stage;
  row["evidence"] = record.evidence;
  row["samples_ms"] = timing == nullptr ? Json::array() : milliseconds(timing->samples_ns);
  return row;
}

}  // namespace

std::string to_json(const Results& results) {
  const std::vector<Figure> saved = figures(results);
  // A case a line, so that a large run is never held as one tree, and diffs stay readable.
  std::string text =
      fmt::format("{{\"format\":{},\"dims\":{},\n\"meta\":{},\n\"cases\":[", result_format,
                  dump(results.grid().names()), dump(encode_meta(results, saved)));
  for (std::size_t index = 0; index < results.grid().size(); ++index) {
    text +=
        (index == 0 ? "\n" : ",\n") + dump(encode_row(results.at(index), results.grid(), saved));
  }
  return text + "\n]}\n";
}

}  // namespace ksweep
