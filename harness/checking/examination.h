#pragma once

#include "harness/checking/check.h"
#include "harness/checking/judge.h"

namespace ksweep {

/// A call on other values than the original ones.
struct Trial {
  Kept ours;  ///< It has no name if the call raised.
  Agreement agreement;
  bool exposes_replay = false;  ///< The answer to the original values is not right for these.
  Nanos cost{};                 ///< Of the request for the call.
};

/// What the steps of one check have found so far, and the requests that they have in common.
class Examination {
 public:
  Examination(const protocol::Prepare& request, protocol::Checks checks, const Exchange& exchange,
              CheckOptions options);

  /// Draws the original values, after which there is a judge.
  void begin();
  protocol::Values draw(const ValueSet& values, protocol::Draw request = {});
  /// The request for a call of the workload, with random gradients if the case has a backward pass.
  [[nodiscard]] protocol::Run call_on(const ValueSet& values, std::string name = {}) const;
  Kept call(const ValueSet& values, const protocol::Run& run);
  Kept call(const ValueSet& values) { return call(values, call_on(values)); }
  Trial try_values(const ValueSet& values);
  /// Judges another answer to the original values, which need only be the same as the first.
  Agreement judge_again(const Kept& again);
  /// Whether an answer's forward pass gave what the original values gave.
  bool is_unchanged(const Kept& other);
  /// Notes that the timed tensors no longer hold what they did. One may outlive the case.
  void needs_restoring() { needs_restoring_ = true; }
  void restore();

  void add(const Code& code, std::string text);
  /// Has the case timed again, by the request that this returns.
  protocol::Prepare& retime(const std::string& reason);
  std::int64_t next_salt();

  const protocol::Prepare* request;
  protocol::Checks checks;
  CheckOptions options;
  Requests requests;
  protocol::Values originals;
  std::optional<Judge> judge;
  Kept ours;                       ///< The answer to the original values,
  std::optional<Kept> newer;       ///< and a right one to others.
  protocol::Places receivers;      ///< The inputs that only receive outputs.
  bool has_own_error = false;      ///< The scenario gave the accuracy figure.
  bool has_stale_inputs = false;   ///< Some inputs could not be given new values.
  bool lacked_new_values = false;  ///< For want of memory.
  Agreement agreement;
  Verdict verdict;

 private:
  int salts_ = 0;
  bool needs_restoring_ = false;
};

/// "input 0", or "inputs 1, 2".
std::string inputs_text(const protocol::Places& places);

}  // namespace ksweep
