#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "harness/cases/growth.h"
#include "harness/cases/shards.h"
#include "harness/core/record.h"

namespace ksweep {

/// The version of journals, results.pth and exported JSON.
inline constexpr int result_format = 1;

/// The environment variables that change what is timed, and so may not change within a run.
inline constexpr std::array decisive_variables{"ATEN_CPU_CAPABILITY",
                                               "CUDA_LAUNCH_BLOCKING",
                                               "KSWEEP_COMPILE_FLAGS",
                                               "NVCC_APPEND_FLAGS",
                                               "NVIDIA_TF32_OVERRIDE",
                                               "TORCHDYNAMO_DISABLE",
                                               "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
                                               "TORCH_COMPILE_DISABLE",
                                               "TRITON_INTERPRET"};

/// What was swept, with what and where.
struct Header {
  Plan plan;
  Provenance provenance;
  std::string created;                             ///< UTC, in ISO 8601.
  std::map<std::string, Provenance> environments;  ///< Those of --env that work.
  Shard shard;                                     ///< Of its own journal.
  std::int64_t revision = 0;    ///< Counts the commands that have changed the run's plan.
  std::vector<Source> sources;  ///< Those that were loaded before any case.

  [[nodiscard]] Provenance provenance_in(const std::string& environment) const {
    return value_or(environments, environment, provenance);
  }
};

/// A run, finished or not.
struct Results {
  Header header;
  /// By index in the grid, with any replicates merged. Skipped and pending cases have none.
  std::map<std::size_t, Record> records;
  /// By index and turn, in a run that has more than one replicate.
  std::map<std::size_t, std::map<Turn, Record>> replicates;
  /// Each with the case that loaded it, unless a header has it.
  std::map<Source, std::optional<std::size_t>> sources;
  /// In a tuned run, the shapes that have any record, by their first case, and whether any of those
  /// is of the confirmation.
  std::map<std::size_t, bool> begun_shapes;
  bool awaits_script = false;  ///< Its script may have more cases than the grid yet shows.

  /// The labels of a script, or the kernels and configurations of a tuning, do not fill their grid.
  /// This is a combination of them that is no case.
  [[nodiscard]] bool is_hole(std::size_t index) const;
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
  /// As it would be with the cases of that plan too.
  [[nodiscard]] Results grown_by(const Plan& plan) const;
  /// The cases of one of the plans from which the run grew, as that plan numbers them.
  [[nodiscard]] Results restricted_to(const Header& part) const;
};

/// One record for the replicates of a case: the worst failure if any failed, and otherwise the
/// median of their medians, with all their samples.
Record merge_replicates(const std::vector<const Record*>& replicates);

/// For each case of `after` that `before` has too, its index there. The order of axes and of listed
/// cases does not matter, nor the axis that is `left_out`.
std::map<std::size_t, std::size_t> match_cases(const Results& before, const Results& after,
                                               const std::string& left_out = "");

/// A built-in scenario's may be written anew in each release, and keep their meaning.
bool have_same_arguments(const Header& one, const Header& other);
/// If not, each of its times includes the cost of a call from Python.
bool is_called_from_cpp(const Header& header);

enum class BuildScope : std::uint8_t { with_scenario, without_scenario };

/// Why results from these two builds and devices cannot share a table; empty if they can.
std::vector<std::string> differences(const Provenance& stored, const Provenance& wanted,
                                     BuildScope scope = BuildScope::with_scenario);
/// The same for those of a header, and of each environment that worked in both.
std::vector<std::string> differences_of_build(const Header& stored, const Header& wanted,
                                              BuildScope scope = BuildScope::with_scenario);

/// What there is to say of a whole run. Its doubts hold for each of its times.
Findings findings_of(const Results& results);
/// Under --against, whether the working tree is no longer the one that was raced.
std::optional<Finding> find_edit_since_race(const Results& results);

/// "unknown" if it is absent.
std::string fact(const Provenance& provenance, const char* key);

}  // namespace ksweep
