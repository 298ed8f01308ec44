#pragma once

#include <optional>
#include <vector>

#include "harness/cases/plan.h"
#include "harness/expression/expression.h"
#include "harness/protocol/messages.h"

namespace ksweep {

/// A case, and all that the supervisor can work out about it.
struct Job {
  Case point;
  protocol::Prepare request;
  std::optional<double> flops;
  std::optional<double> bytes;
  bool cold = false;
  Findings findings;            ///< Why it is not timed as its scenario has it.
  std::string skip_reason;      ///< Why it is skipped without a worker.
  bool lacks_function = false;  ///< It is skipped because its impl does not replace its operator.
  /// It is ATen's own run of a recorded call, so an exception means that it cannot be replayed.
  bool skips_on_error = false;
  CheckRetry check_retry = CheckRetry::none;  ///< Why it runs again, if only for its check.
};

/// The `args` of a recorded call that cannot be replayed start so, and go on with the reason.
inline constexpr std::string_view skip_mark = "? ";

/// Whether the cache is flushed before each of its calls.
bool is_cold(const Case& point);
/// Whether its calls are to take turns among copies of all its inputs.
bool is_rotated(const Case& point);
/// Whether the reuse distances of its tensors decide which are in the cache, and no axis does.
bool keeps_models_caches(const Plan& plan);

/// Turns cases of a plan into requests. Descriptors and draws are resolved here, once, so that
/// every kind of worker gets the same tensors.
class JobMaker {
 public:
  explicit JobMaker(const Plan& plan);

  /// Throws InputError if the case's arguments cannot be evaluated.
  [[nodiscard]] Job make(const Case& point) const;

  /// Makes every case, so that bad input shows before any runs. Returns a call of each operator,
  /// to be matched against each worker's schemas.
  [[nodiscard]] std::vector<Call> one_call_of_each() const;

 private:
  [[nodiscard]] Job make_work(const Case& point) const;
  void add_call(Job& job) const;
  void add_recorded_call(Job& job) const;

  const Plan* plan_;
  Expression arguments_;
};

}  // namespace ksweep
