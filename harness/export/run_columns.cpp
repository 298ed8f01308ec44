#include "harness/export/run_columns.h"

#include "harness/core/ranges.h"
#include "harness/export/exports.h"
#include "harness/journal/schema.h"
#include "harness/report/report.h"
#include "harness/report/trace_report.h"
#include "profiling/nsight/counters.h"

namespace ksweep {
namespace {

std::vector<Column> own_columns(const Results& results) {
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
  for (const std::string& name : results.metric_names())
    columns.push_back(number_column(name, &Record::metrics));
  return columns;
}

}  // namespace

std::string free_name(const std::string& name, const std::vector<std::string>& taken) {
  return contains(taken, name) ? free_name("ksweep:" + name, taken) : name;
}

std::vector<Column> columns_of(const Results& results, Column::Type last,
                               std::vector<std::string> taken) {
  const std::vector<Column> own = own_columns(results);
  append(taken, map_each(own, &Column::name));
  std::vector<Column> columns = result_columns();
  std::erase_if(columns, [last](const Column& column) { return column.type > last; });
  for (Column& column : columns) {
    if (!column.reserved) column.name = free_name(column.name, taken);
  }
  columns.insert(std::ranges::find(columns, Column::Type::note, &Column::type), own.begin(),
                 own.end());
  return columns;
}

Json encode_meta(const Results& results) {
  Json labels = Json::object();
  for (const Column& column : columns_of(results, Column::Type::label)) {
    if (column.type != Column::Type::label) continue;
    std::set<std::string> texts;
    for (const auto& [index, record] : results.records) {
      if (const Json text = column.read(record); !text.is_null())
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
  if (results.grid().draws().weighted) meta["weighted"] = true;
  if (const auto text = describe_switches(results.header); !text.empty()) meta["switches"] = text;
  if (const auto lines = caveats(results.header); !lines.empty()) meta["caveats"] = lines;
  if (results.header.plan.settings.tuning) meta["tuning"] = to_dispatch(results);
  return meta;
}

}  // namespace ksweep
