#pragma once

#include "harness/journal/results.h"
#include "harness/report/table.h"

/// A run whose cases have a number of calls, and so add up to a model's time.
namespace ksweep {

/// Of an expanded case of such a run.
double calls_of(const Case& point);

/// The listed columns that tables leave to the exports.
std::vector<std::string> hidden_columns(const Plan& plan);

/// Whether it is an impl's case of an operator for which the impl has no function.
bool is_left_to_aten(const Record& record);

/// The ways in which a total is divided. A call counts for every class of module around it under
/// `module`, and only for the innermost under `own_module`.
enum class Division : std::uint8_t { op, phase, module, own_module };
using Divided = std::map<Division, std::map<std::string, double>>;

/// All the listed cases, under one value of each other axis.
struct Total {
  Case axes;  ///< Those that have several values.
  double time_ns = 0;
  double calls = 0;
  std::size_t cases = 0;
  Divided parts_ns;
  std::map<std::string, Divided> doubtful_parts_ns;  ///< By doubt.
  double gpu_ns = 0;                                 ///< Of the cases that give a GPU work.
  double host_ns = 0;       ///< What the host takes to make the calls on a GPU.
  double kernel_share = 0;  ///< Of a trace's kernel time, that of the cases which have a time.
  std::map<std::string, double> doubtful_ns;  ///< By doubt.
  std::size_t unreplaced =
      0;                     ///< Cases that an impl skips, and that count at the first impl's time.
  std::size_t uncalled = 0;  ///< Cases with no calls, which are not among the `cases`.
  OutcomeCounts untimed;
  std::size_t untimed_cases = 0;
  double untimed_calls = 0;
};

class Totals {
 public:
  explicit Totals(const Results& results);

  /// Calls times time, and that as a share of its total. NaN for a case without a time.
  [[nodiscard]] double time_ns(const Record& record) const;
  [[nodiscard]] double share(const Record& record) const;
  /// The cases that run, those of the dearest listed case first.
  [[nodiscard]] std::vector<std::size_t> ranked() const;
  /// The time by class of module and by phase, where the cases have those.
  [[nodiscard]] std::vector<Table> origins() const;
  /// The operators by their time, if the cases have any, and under them each total.
  [[nodiscard]] Table summary() const;
  /// The sentences on what the first total lacks beside its untimed cases, and on its host's time.
  [[nodiscard]] std::vector<std::string> caveats() const {
    return caveats_of(totals_.begin()->second);
  }

 private:
  void add(std::size_t index);
  [[nodiscard]] std::vector<std::string> caveats_of(const Total& total) const;
  [[nodiscard]] Table divided(Division division, const char* title) const;

  const Results* results_;
  std::map<std::size_t, Total> totals_;  ///< By the index of their first case.
  Divided calls_;
};

/// "12%", "0.4%", "<0.1%".
std::string share_text(double share);

}  // namespace ksweep
