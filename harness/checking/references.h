#pragma once

#include "harness/checking/kept.h"
#include "harness/checking/limits.h"
#include "harness/checking/requests.h"

namespace ksweep {

struct ReferenceOptions {
  double call_ns = 0;  ///< Of the workload.
  Nanos patience{};    ///< A wider precision is not worth longer than this for one answer.
  limits::Slowdowns slowdowns;
  /// Under `uncut` it runs only whole, and under `last_resort` also only in the inputs' precision.
  CheckRetry retry = CheckRetry::none;
};

/// How a case's reference ran for its expected answers.
struct ReferenceUse {
  std::string dtype;
  std::int64_t slices = 0;  ///< Zero if it gave no answer.
  /// If its size kept it from float64: why, and the epsilon of its arithmetic.
  std::string why_narrow;
  double narrow_epsilon = 0;
  bool is_unconfirmed = false;  ///< It ran in slices, and did not run whole to confirm them.
};

/// Runs a case's reference, in the most precise way that fits the memory and the time.
class References {
 public:
  /// Whether two answers of the reference lie within rounding of each other.
  using AreClose = std::function<bool(const Kept& actual, const Kept& expected)>;

  References(Requests& requests, const protocol::Prepare& request, protocol::Descriptions inputs,
             ReferenceOptions options);

  /// The answer that `like` should have given. It steps down from way to way until one gives that.
  Kept expected(const Kept& like, const AreClose& are_close);
  /// Calls it on the values and the gradients that `like` had, in the way that `expected` took.
  Kept run(const Kept& like, const protocol::RunReference& request);
  /// The request that `run` would send.
  [[nodiscard]] protocol::RunReference completed(protocol::RunReference request,
                                                 const Kept& like) const;
  /// Whether an answer that another case stored is not this reference's. None is then used again.
  bool distrusts(const Kept& like, const Kept& expected);

  [[nodiscard]] const ReferenceUse& use() const { return use_; }
  /// The retry that could avoid the end of the worker, if that has come.
  [[nodiscard]] CheckRetry retry() const;

 private:
  void plan(const Kept& like);
  /// In the inputs' own precision. Empty if it cannot run so.
  std::optional<Kept> run_whole(const Kept& like);
  /// Empty, with the way given up, if that gives no answer.
  std::optional<Kept> try_way(const Kept& like, const AreClose& are_close);
  bool find_slices(const Kept& like);
  bool are_independent(const Kept& like, const Kept& sliced, const AreClose& are_close);
  void after_raising(const Raised& failed);
  void give_up(const std::function<bool(const limits::Way&)>& is_hopeless, const char* why = "");
  void note_use();
  template <typename Asked>
  Asked::Reply ask(const Asked& request, const limits::Way& way);

  [[nodiscard]] const limits::Way& way() const { return ways_.at(0); }
  [[nodiscard]] const std::string& own_precision() const { return precisions_.back(); }

  Requests* requests_;
  const protocol::Prepare* request_;
  protocol::Descriptions tensors_;  ///< The inputs, and then also the parts of the first answer.
  ReferenceOptions options_;
  std::vector<std::string> precisions_;
  std::vector<limits::Way> ways_;  ///< Those that are left. The first is in use.
  protocol::Slices slices_;        ///< `usual` is raised whenever a slice lacks memory.
  limits::WholeRun whole_run_;
  std::optional<Kept> whole_;  ///< Its answer, until that has confirmed some slices.
  std::optional<protocol::Failure> shortage_;  ///< The latest lack of memory.
  std::string why_narrow_;
  ReferenceUse use_;
  bool recomputes_ = false;
  bool has_tried_slices_ = false;
  bool needs_last_resort_ = false;
};

}  // namespace ksweep
