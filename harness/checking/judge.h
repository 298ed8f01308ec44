#pragma once

#include "harness/checking/parts.h"
#include "harness/checking/references.h"

namespace ksweep {

inline bool differentiates(const protocol::Prepare& request) {
  return text_of(request.point, "pass", "fwd") != "fwd";
}

/// One answer beside the reference's.
struct Comparison {
  Parts parts;
  protocol::Descriptions unmatched;  ///< The reference's parts that the answer lacks, and may.
  Agreement agreement;
  bool is_paired = false;     ///< The answer has every part that it must have.
  bool is_rechecked = false;  ///< Its parts have the reference's own errors.
};

/// Judges answers of one case, by its reference or by its own check.
class Judge {
 public:
  Judge(Requests& requests, const protocol::Prepare& request, protocol::Checks checks,
        protocol::Descriptions inputs, Switches switches, const ReferenceOptions& options);

  /// It calls the reference once for each set of values. An answer that fails is rechecked, with
  /// no other call of the workload, so a kernel that is wrong only now and then gets no second try.
  Agreement judge(const Kept& ours);
  /// What the latest call of `judge` compared. It is empty under a scenario's own check.
  [[nodiscard]] const Comparison& latest() const { return latest_; }
  /// If the latest answer, which was wrong, is right at a lower precision: how to allow that.
  std::string precision_advice(const Kept& ours);

  /// Judges by another source's reference or check, with no recheck.
  Agreement judge_by(protocol::RunReference::Source source, const Kept& ours);
  /// Whether an answer would be right for other values too, on which one has been judged.
  bool holds_for(const Kept& ours, const ValueSet& values);
  /// The reference's answer to these values, if it runs on them and stays finite.
  std::optional<Kept> admits(const ValueSet& values);
  /// Frees the name of some values for others.
  void forget(const ValueSet& values) { expected_.erase(values.name); }

  /// The reference's answer to values on which an answer has been judged.
  [[nodiscard]] const Kept& expected(const ValueSet& values) const {
    return expected_.at(values.name);
  }
  /// Calls the reference on the values and the gradients that an answer had.
  Kept reference(const Kept& like, const protocol::RunReference& request) {
    return references_.run(like, request);
  }
  [[nodiscard]] const References& references() const { return references_; }
  /// The same in the inputs' own dtypes and layouts, unless the reference cannot take those.
  std::optional<Kept> unwidened_reference(const Kept& like);
  [[nodiscard]] std::int64_t seed_for(const std::string& purpose) const;

  /// What PyTorch's switches let this work round to, once an answer has needed that. See
  /// rounding.h.
  [[nodiscard]] std::string rounding() const {
    return is_tf32_asked() ? "" : rounding_.value_or("");
  }
  /// Why a recheck was cut short, if one was.
  [[nodiscard]] Outcome recheck_stopped_by() const { return recheck_stopped_by_; }

  /// The name of an answer of the reference that is needed only until the next.
  static constexpr const char* other = "other";

 private:
  /// What a recheck has seen so far.
  struct Evidence {
    std::map<std::string, tolerance::ReferenceErrors> errors;  ///< By part.
    Parts first;              ///< As they were compared before the recheck.
    std::optional<Kept> own;  ///< The reference's answer in the inputs' dtype.
  };

  Agreement by_own_check(const Kept& ours, protocol::RunCheck request);
  const Kept& expected_for(const Kept& ours);
  /// Of two answers of the reference.
  bool are_close(const Kept& actual, const Kept& expected);

  [[nodiscard]] bool states_tolerance() const {
    return checks_.tolerance.growth > 0 || checks_.tolerance.relative;
  }
  [[nodiscard]] protocol::RunReference unwidened(const char* name) const;
  [[nodiscard]] bool is_tf32_asked() const;
  /// The precision that stands in for float32, if any does.
  [[nodiscard]] std::string lowered() const;
  /// What the operators of the workload, or else of its reference, may round to under `switches`.
  std::string rounding_under(const Switches& switches, const Kept& ours);
  /// Whether `lowered` has just become coarser, since the work is of a kind that may round.
  bool discovers_rounding(const Kept& ours);

  void set_tolerance(Part& part, const Kept& ours, const Evidence* evidence) const;
  std::vector<protocol::Deviation> measure(const Kept& actual, const Kept& expected,
                                           const Parts& parts);
  Comparison compare(const Kept& ours, const Kept& expected, const Evidence* evidence = nullptr);
  [[nodiscard]] Agreement judge_part(const Part& part, const Kept& expected) const;

  void recheck(const Kept& ours, const Kept& expected);
  /// Whether a narrow reference could itself be as far off as the latest answer is from it.
  [[nodiscard]] bool could_be_narrow_reference() const;
  /// Whether the reference has just turned out to leave some elements undefined.
  bool discovers_undefined(const Kept& ours, const Kept& expected);
  std::optional<Agreement> if_random(const Kept& ours, const Kept& expected);
  Comparison allow_for_rounding(const Kept& ours, const Kept& expected, Evidence& evidence);
  Kept nudged_reference(const Kept& ours, const Evidence& evidence, int direction, double sign);
  void add_errors(const Kept& moved, const Kept& expected, const Parts& parts, Evidence& evidence);
  std::optional<Agreement> by_signs(const Kept& ours, const Kept& expected,
                                    const Evidence& evidence);

  Requests* requests_;
  const protocol::Prepare* request_;
  protocol::Checks checks_;
  protocol::Descriptions inputs_;
  Switches switches_;
  References references_;
  std::map<std::string, Kept> expected_;  ///< By the name of their values.
  Comparison latest_;
  std::vector<std::string> unbounded_;   ///< The parts that the original values leave not finite.
  std::optional<std::string> rounding_;  ///< Unset until it has been looked for.
  std::string supposed_;                 ///< A lower precision, while an answer is tried at it.
  Outcome recheck_stopped_by_ = Outcome::ok;
};

}  // namespace ksweep
