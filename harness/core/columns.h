#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/core/json.h"

namespace ksweep {

/// Something that every case has in the exports.
struct Column {
  /// Those up to `label` are also tensors of results.pth. Only JSON has room for a `list`.
  enum class Type : std::uint8_t { outcome, real, count, flag, label, note, list };

  std::string name;
  Type type;
  std::function<Json(const Record&)> read;
};

/// Those of every run, in order. An export adds the run's own before the first note.
const std::vector<Column>& result_columns();

/// A column of a profile's figures, or of a scenario's metrics.
Column number_column(const std::string& name, std::map<std::string, double> Record::* numbers);

}  // namespace ksweep
