#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "harness/cases/shards.h"
#include "harness/core/record.h"

namespace ksweep {

/// The version of journals, results.pth and exported JSON.
inline constexpr int result_format = 1;

/// What was swept, with what and where.
struct Header {
  Plan plan;
  Provenance provenance;
  std::string created;                             ///< UTC, in ISO 8601.
  std::map<std::string, Provenance> environments;  ///< Those of --env that work.
  Shard shard;                                     ///< Of its own journal.
};

/// A run, finished or not.
struct Results {
  Header header;
  /// By index in the grid, with any replicates merged. Skipped and pending cases have none.
  std::map<std::size_t, Record> records;
  /// By index and replicate, in a run that has more than one.
  std::map<std::size_t, std::map<std::int64_t, Record>> replicates;

  /// Takes the place of that replicate's earlier record. `merge` must follow.
  void add(std::size_t index, Record record);
  void merge();
  [[nodiscard]] std::vector<const Record*> replicates_of(std::size_t index) const;

  [[nodiscard]] const Grid& grid() const { return header.plan.grid; }
  /// Any case of the grid, skipped and pending ones included.
  [[nodiscard]] Record at(std::size_t index) const;
  [[nodiscard]] OutcomeCounts counts() const;
  /// Those that any case has, sorted.
  [[nodiscard]] std::set<std::string> metric_names() const;
  /// No case is pending, and none that is ok lacks a replicate.
  [[nodiscard]] bool is_complete() const;
};

/// Why results under these two plans cannot share a directory; empty if they can.
std::vector<std::string> differences(const Plan& stored, const Plan& wanted);
/// The same for the build and the device.
std::vector<std::string> differences(const Provenance& stored, const Provenance& wanted);
/// The same for those of a header, and of each environment that worked in both.
std::vector<std::string> differences_of_build(const Header& stored, const Header& wanted);

/// "unknown" if it is absent.
std::string fact(const Provenance& provenance, const char* key);

}  // namespace ksweep
