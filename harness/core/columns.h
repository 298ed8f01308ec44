#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/core/json.h"

namespace ksweep {

/// Something that every case has in the exports.
struct Column {
  /// Those up to `label` are also tensors of results.pth. Only JSON has room for `samples`.
  enum class Type : std::uint8_t { outcome, real, count, flag, label, note, samples };

  std::string name;
  Type type;
  std::function<Json(const Record&)> read;
  /// No axis or metric may have its name. Other columns give way to a user's, and new ones must.
  bool reserved = false;
};

/// Those of every run, in order. An export adds the run's own before the first note.
const std::vector<Column>& result_columns();

/// A column of a profile's figures, or of a scenario's metrics.
Column number_column(const std::string& name, std::map<std::string, double> Record::* numbers);

/// A record as the journal holds it.
void to_json(Json& json, const Record& value);
void from_json(const Json& json, Record& value);

}  // namespace ksweep
