#include "harness/results/exports.h"
#include "harness/results/figures.h"
#include "harness/results/pth_writer.h"
#include "harness/results/schema.h"

namespace ksweep {
namespace {

ElementType element_type(Figure::Type type) {
  if (type == Figure::Type::real) return ElementType::float64;
  return type == Figure::Type::flag ? ElementType::boolean : ElementType::int64;
}

Json draws_by_column(const Draws& draws) {
  Json json = Json::object();
  for (std::size_t i = 0; i < draws.columns.size(); ++i) {
    Json& column = json[draws.columns[i]] = Json::array();
    for (const std::vector<Value>& row : draws.rows) column.push_back(encode_value(row.at(i)));
  }
  return json;
}

void write_tensors(PthWriter& file, const Results& results, const std::vector<Figure>& saved) {
  const std::size_t cases = results.grid().size();
  std::vector<double> outcomes(cases);
  std::vector<std::vector<double>> columns(saved.size(), outcomes);
  for (std::size_t index = 0; index < cases; ++index) {
    const auto found = results.records.find(index);
    const Record absent = found == results.records.end() ? results.at(index) : Record{};
    const Record& record = found == results.records.end() ? absent : found->second;
    outcomes[index] = static_cast<double>(record.outcome);
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i][index] = saved[i].read(record);
  }
  std::vector<std::size_t> shape;
  for (const Dimension& axis : results.grid().dimensions()) shape.push_back(axis.values.size());

  file.begin_dict();
  file.text("outcome");
  file.tensor(ElementType::int8, shape, outcomes);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    file.text(saved[i].name);
    file.tensor(element_type(saved[i].type), shape, columns[i]);
  }
  file.end_dict();
}

}  // namespace

std::string to_pth(const Results& results) {
  Json coords = Json::object();
  for (const Dimension& axis : results.grid().dimensions()) {
    coords[axis.name] = encode_values(axis.values);
  }
  PthWriter file;
  const auto member = [&file](std::string_view name, const Json& value) {
    file.text(name);
    // Through text, which mends any bytes that are not UTF-8: Python would reject the whole file.
    file.json(parse_json(dump(value)));
  };
  file.begin_dict();
  member("format", result_format);
  member("dims", results.grid().names());
  member("coords", coords);
  file.text("tensors");
  const std::vector<Figure> saved = figures(results);
  write_tensors(file, results, saved);
  member("outcomes", outcome_names);
  member("draws", draws_by_column(results.grid().draws()));
  member("meta", encode_meta(results, saved));
  file.end_dict();
  return std::move(file).finish();
}

}  // namespace ksweep
