#include "harness/core/text.h"
#include "harness/export/exports.h"
#include "harness/export/pth_writer.h"
#include "harness/export/run_columns.h"

namespace ksweep {
namespace {

using enum Column::Type;

ElementType element_type(Column::Type type) {
  if (type == outcome) return ElementType::int8;
  if (type == real) return ElementType::float64;
  return type == flag ? ElementType::boolean : ElementType::int64;
}

/// A label is its place in `meta`, or -1 for none.
double element(const Column& column, const Record& record, const Json& meta) {
  if (column.type == outcome) return static_cast<double>(record.outcome);
  const Json value = column.read(record);
  if (column.type == flag) return value.get<bool>() ? 1 : 0;
  if (column.type != label) return value.get<double>();
  const Json& texts = meta["labels"][column.name];
  if (value.is_null() || value.get<std::string>().empty()) return -1;
  const auto& sorted = texts.get_ref<const Json::array_t&>();
  return static_cast<double>(std::ranges::lower_bound(sorted, value, std::less{}) - sorted.begin());
}

Json draws_by_column(const Draws& draws) {
  Json json = Json::object();
  for (const std::string& name : draws.columns) json[name] = draws.column(name);
  return json;
}

Json make_tensors(PthWriter& file, const Results& results, const Json& meta) {
  const std::vector<Column> columns = columns_of(results, label);
  std::vector tensors(columns.size(), std::vector<double>(results.grid().size()));
  for (std::size_t index = 0; index < results.grid().size(); ++index) {
    const auto found = results.records.find(index);
    const Record absent = found == results.records.end() ? results.at(index) : Record{};
    const Record& record = found == results.records.end() ? absent : found->second;
    for (std::size_t i = 0; i < columns.size(); ++i)
      tensors[i][index] = element(columns[i], record, meta);
  }

  std::vector<std::size_t> shape;
  for (const Dimension& axis : results.grid().dimensions()) shape.push_back(axis.values.size());
  Json named;
  for (std::size_t i = 0; i < columns.size(); ++i)
    named[columns[i].name] = file.tensor(element_type(columns[i].type), shape, tensors[i]);
  return named;
}

/// [index, evidence, remarks] for each case that has either.
Json notes_of(const Results& results) {
  Json notes = Json::array();
  for (const auto& [index, record] : results.records) {
    const std::string evidence = evidence_of(record);
    const std::string remarks = join(remarks_of(record), "; ");
    if (!evidence.empty() || !remarks.empty())
      notes.push_back(Json::array({index, evidence, remarks}));
  }
  return notes;
}

/// [index, code, severity, text] for each finding of each case that has a record.
Json findings_by_case(const Results& results) {
  Json rows = Json::array();
  for (const auto& [index, record] : results.records) {
    for (const Finding& one : findings_of(record))
      rows.push_back(Json::array({index, one.code, one.severity, one.text}));
  }
  return rows;
}

}  // namespace

std::string to_pth(const Results& results) {
  Json coords = Json::object();
  for (const Dimension& axis : results.grid().dimensions()) coords[axis.name] = axis.values;
  Json meta = encode_meta(results);
  meta["notes"] = notes_of(results);
  meta["case_findings"] = findings_by_case(results);

  PthWriter file;
  Json tensors = make_tensors(file, results, meta);
  Json whole{{"format", result_format},   {"dims", results.grid().names()},
             {"coords", coords},          {"tensors", std::move(tensors)},
             {"outcomes", outcome_names}, {"draws", draws_by_column(results.grid().draws())},
             {"meta", std::move(meta)}};
  if (results.header.plan.autotuning() != nullptr)
    whole["configurations"] = draws_by_column(results.grid().configurations());
  return std::move(file).finish(whole);
}

}  // namespace ksweep
