#pragma once

#include "harness/cases/delimited.h"
#include "harness/core/case.h"

/// Finding the table in a file of cases, in whatever form it was saved.
namespace ksweep {

struct CaseTable {
  std::vector<DelimitedRow> rows;
  std::size_t header = 0;
  char delimiter = ',';

  [[nodiscard]] const std::vector<std::string>& titles() const { return rows[header].cells; }
};

/// Whatever the letter case, and with spaces or hyphens for underscores. Null if there is none.
const Axis* axis_titled(const std::string& title, const ScenarioInfo& scenario);

/// Its header names an axis. Throws InputError, about `name`, if there is no such table.
CaseTable find_case_table(std::string_view bytes, const std::string& name,
                          const ScenarioInfo& scenario);

}  // namespace ksweep
