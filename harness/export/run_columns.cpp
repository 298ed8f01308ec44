#include "harness/export/run_columns.h"

#include "harness/core/ranges.h"
#include "harness/export/exports.h"
#include "harness/journal/schema.h"
#include "harness/report/report.h"
#include "harness/report/trace_report.h"
#include "harness/report/weights.h"
#include "profiling/nsight/counters.h"

namespace ksweep {
namespace {

std::vector<Column> profile_columns(const Results& results) {
  const Settings& settings = results.header.plan.settings;
  std::vector<Column> columns;
  const auto add = [&](const std::string& name) {
    columns.push_back(number_column(name, &Record::profile));
  };
  if (settings.trace) std::ranges::for_each(trace_figures, add);
  for (std::size_t rank = 0; settings.trace && rank < top_kernel_count; ++rank) {
    columns.push_back({top_kernel_figure(rank), Column::Type::label, [rank](const Record& record) {
                         return rank < record.top_kernels.size() ? Json(record.top_kernels[rank])
                                                                 : Json();
                       }});
    add(top_kernel_figure(rank) + "_ms");
  }
  if (settings.counters) {
    for (const profiling::Counter& counter : profiling::counters_with(settings.counter))
      add(counter.figure);
  }
  return columns;
}

/// Adds the doubts of the run to those of each case that has a time.
void add_doubts_of_run(std::vector<Column>& columns, const Results& results) {
  const std::vector<std::string> shared = doubt_codes(findings_of(results));
  if (shared.empty()) return;
  std::ranges::find(columns, "doubts", &Column::name)->read = [shared](const Record& record) {
    return valid_timing(record) == nullptr ? "" : join(joined(doubts_of(record), shared), ",");
  };
}

/// The tables that `show` prints, as text, and the lines under them.
Json encode_totals(const Totals& totals) {
  Json tables = Json::array();
  for (const Table& table : joined(totals.origins(), {totals.summary()})) {
    tables.push_back({{"columns", map_each(table.columns, &Table::Column::title)},
                      {"rows", map_each(table.rows, &Table::Row::cells)},
                      {"lines", table.footer}});
  }
  return tables;
}

}  // namespace

std::string free_name(const std::string& name, const std::vector<std::string>& taken) {
  return contains(taken, name) ? free_name("ksweep:" + name, taken) : name;
}

std::vector<Column> columns_of(const Results& results, Column::Type last) {
  std::vector<Column> columns = result_columns();
  add_doubts_of_run(columns, results);
  const auto add = [&columns](const Column& column) {
    columns.insert(std::ranges::find(columns, Column::Type::note, &Column::type), column);
  };
  std::ranges::for_each(profile_columns(results), add);

  const std::set<std::string> metrics = results.metric_names();
  std::vector<std::string> taken = results.grid().expanded_names();
  append(taken, metrics);
  for (Column& column : columns) column.name = free_name(column.name, taken);
  for (const std::string& name : metrics) add(number_column(name, &Record::metrics));
  std::erase_if(columns, [last](const Column& column) { return column.type > last; });
  return columns;
}

Json encode_meta(const Results& results) {
  Json labels = Json::object();
  for (const Column& column : columns_of(results, Column::Type::label)) {
    if (column.type != Column::Type::label) continue;
    std::set<std::string> texts;
    for (const auto& [index, record] : results.records) {
      if (const Json text = column.read(record);
          !text.is_null() && !text.get<std::string>().empty())
        texts.insert(text.get<std::string>());
    }
    labels[column.name] = texts;
  }
  const Json header = encode_header(results.header);
  Json meta{{"scenario", header["scenario"]},
            {"definition", header["definition"]},
            {"created", header["created"]},
            {"complete", results.is_complete()},
            {"labels", labels},
            {"settings", header["settings"]},
            {"provenance", header["provenance"]},
            {"environments", header["environments"]}};
  meta["settings"].erase("autotuning");  // `tuning` has it in a form for readers.
  if (results.grid().draws().weighted) meta["weighted"] = true;
  if (results.header.plan.definition.kind() == Definition::Kind::recording)
    meta["totals"] = encode_totals(Totals{results});
  if (const auto text = describe_switches(results.header); !text.empty()) meta["switches"] = text;
  const Findings findings = findings_of(results);
  meta["findings"] = findings;
  for (const Finding& one : findings) {
    if (one.severity == Severity::doubt) meta["caveats"].push_back(sentence(one));
  }
  if (results.header.plan.settings.tuning) meta["tuning"] = to_dispatch(results);
  return meta;
}

}  // namespace ksweep
