#pragma once

#include "harness/checking/agreement.h"
#include "harness/checking/requests.h"

namespace ksweep {

/// The names of three sets of values. Extreme ones are not the scenario's own, so answers to them
/// are judged with one scale for each tensor.
inline constexpr const char* original_values = "original";
inline constexpr const char* extreme_values = "extreme";
/// Extreme ones at which a function may go flat. Its gradients and its choices of an index are then
/// mostly rounding, and are not judged.
inline constexpr const char* saturating_values = "saturating";

inline bool differentiates(const protocol::Prepare& request) {
  return text_of(request.point, "pass", "fwd") != "fwd";
}

/// An answer that the worker keeps, and the name of the values that gave it.
struct Kept {
  std::string name;
  std::string values;
  protocol::Answer answer;

  /// Its outputs, then its gradients, with nothing for an input that takes none.
  [[nodiscard]] std::vector<std::optional<protocol::Description>> parts() const;
};

/// Judges answers of one case, by its reference or by its own check.
class Judge {
 public:
  Judge(Requests& requests, const protocol::Prepare& request, const protocol::Checks& checks,
        tolerance::Descriptions inputs, Switches switches);

  /// It calls the reference once for each set of values. An answer that fails is rechecked, with
  /// no other call of the workload, so a kernel that is wrong only now and then gets no second try.
  Agreement judge(const Kept& ours);
  /// The same by the reference or the check of the timed workload, with no recheck.
  bool passes_as_timed(const Kept& ours);
  /// Whether an answer would be right for other values too, on which one has been judged.
  bool holds_for(const Kept& ours, const std::string& values);
  /// Whether two answers of the workload are the very same.
  bool are_equal(const Kept& first, const Kept& second);

  /// Whether the reference runs on these values, and stays finite.
  bool admits(const std::string& values);
  /// Frees the name of some values for others.
  void forget(const std::string& values) { expected_.erase(values); }

  /// What PyTorch's switches let this work round to, once an answer has needed that. See
  /// rounding.h.
  [[nodiscard]] std::string rounding() const { return rounding_.value_or(""); }
  /// A recheck was cut short for want of memory.
  [[nodiscard]] bool lacked_memory() const { return lacked_memory_; }
  [[nodiscard]] bool lacked_time() const { return lacked_time_; }

 private:
  struct Expected {
    Kept kept;
    std::vector<protocol::Deviation> sizes;  ///< From the last comparison with it.
  };
  using ReferenceErrorss = std::vector<tolerance::ReferenceErrors>;

  Agreement by_own_check(const Kept& ours, protocol::RunCheck request);
  Expected& expected_for(const Kept& ours);
  Kept reference(const Kept& like, protocol::RunReference request);
  std::optional<Kept> unwidened_reference(const Kept& like);

  [[nodiscard]] bool states_tolerance() const {
    return checks_.tolerance.growth > 0 || checks_.tolerance.relative;
  }
  /// The precision that stands in for float32, if any does.
  [[nodiscard]] std::string lowered() const;
  /// Whether that has just become coarser, since the work turns out to be of a kind that may round.
  bool discovers_rounding(const Kept& ours);
  [[nodiscard]] std::vector<tolerance::Limits> limits_for(
      const Kept& ours, const Expected& expected, const ReferenceErrorss& reference_errorss) const;
  std::vector<protocol::Deviation> measure(const Kept& actual, const Kept& expected,
                                           const std::vector<tolerance::Limits>& limits);
  Agreement compare(const Kept& ours, Expected& expected,
                    const ReferenceErrorss& reference_errorss = {},
                    const std::optional<Kept>& own = {});
  [[nodiscard]] Agreement judge_part(std::size_t place, const Kept& ours, const Kept& expected,
                                     const tolerance::Limits& limits,
                                     const protocol::Deviation& deviation) const;

  Agreement recheck(const Kept& ours, Expected& expected, Agreement first);
  std::optional<Agreement> if_random(const Kept& ours, Expected& expected);
  Agreement allow_for_rounding(const Kept& ours, Expected& expected,
                               ReferenceErrorss& reference_errorss);
  void add_reference_errors(const Kept& ours, const Expected& expected, const Kept& moved, bool own,
                            ReferenceErrorss& reference_errorss);
  Agreement explain(const Kept& ours, Expected& expected, const ReferenceErrorss& reference_errorss,
                    Agreement agreement);
  [[nodiscard]] std::int64_t seed_for(const std::string& purpose) const;

  Requests* requests_;
  const protocol::Prepare* request_;
  protocol::Checks checks_;
  tolerance::Descriptions inputs_;
  std::map<std::string, Expected> expected_;  ///< By the name of their values.
  Switches switches_;
  std::optional<std::string> rounding_;  ///< Unset until it has been looked for.
  bool widen_ = true;
  std::string supposed_;  ///< A lower precision, while an answer is tried at it.
  bool lacked_memory_ = false;
  bool lacked_time_ = false;
};

}  // namespace ksweep
