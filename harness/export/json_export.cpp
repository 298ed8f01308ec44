#include <fmt/format.h>

#include "harness/export/exports.h"
#include "harness/export/run_columns.h"

namespace ksweep {

std::string to_json_text(const Results& results) {
  const Grid& grid = results.grid();
  const std::vector<Column> columns = columns_of(results, Column::Type::list);
  // A case a line, so that a large run is never held as one tree, and diffs stay readable.
  std::string text = fmt::format("{{\"format\":{},\"dims\":{},\n\"meta\":{},\n\"cases\":[",
                                 result_format, dump(grid.names()), dump(encode_meta(results)));
  for (std::size_t index = 0; index < grid.size(); ++index) {
    if (results.is_hole(index)) continue;
    const Record record = results.at(index);
    Json row{{"case", grid.expand(record.point)}};
    for (const Column& column : columns) row[column.name] = column.read(record);
    text += (text.ends_with('[') ? "\n" : ",\n") + dump(row);
  }
  return text + "\n]}\n";
}

}  // namespace ksweep
