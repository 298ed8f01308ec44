#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "harness/core/record.h"
#include "harness/plan/plan.h"

namespace ksweep {

/// The version of journals, results.pth and exported JSON.
inline constexpr int result_format = 1;

/// What was swept, with what and where.
struct Header {
  Plan plan;
  Provenance provenance;
  std::string created;  ///< UTC, in ISO 8601.
};

/// A run, finished or not.
struct Results {
  Header header;
  /// By index in the grid. Skipped and pending cases have none.
  std::map<std::size_t, Record> records;

  [[nodiscard]] const Grid& grid() const { return header.plan.grid; }
  /// Any case of the grid, skipped and pending ones included.
  [[nodiscard]] Record at(std::size_t index) const;
  [[nodiscard]] OutcomeCounts counts() const;
};

/// Why results under these two plans cannot share a directory; empty if they can.
std::vector<std::string> differences(const Plan& stored, const Plan& wanted);
/// The same for the build and the device.
std::vector<std::string> differences(const Provenance& stored, const Provenance& wanted);

}  // namespace ksweep
