#pragma once

#include "harness/checking/arm_pairing.h"
#include "harness/checking/requests.h"
#include "harness/checking/scratch_file.h"

namespace ksweep {

/// An arm's answer, which a worker has left in a file.
struct KeptArm {
  protocol::Examined examined;
  Switches switches;
  ScratchFile file;
  /// By part, how far its answer lies from its own in float64, once that has been needed.
  std::optional<std::map<std::string, protocol::Deviation>> own_errors;
};

/// How two arms' answers are compared.
struct ArmTerms {
  std::string lowered;     ///< The precision that stands in for float32, if any does.
  bool is_narrow = false;  ///< The expected answer has errors of its own.
  bool is_recheck = false;
  bool both_wide = false;
};

/// Judges one arm's answer by another's.
class ArmJudge {
 public:
  ArmJudge(Requests& requests, protocol::Shelving shelving)
      : requests_(&requests), shelving_(std::move(shelving)) {}

  /// An answer that fails is rechecked with what the expected arm's own errors allow.
  Agreement judge(const KeptArm& ours, KeptArm& expected, const ArmPairing& pairing);
  /// Whether a plain arm's answer is near enough to its own in float64 for either to be of use.
  Agreement judge_alone(KeptArm& arm);

 private:
  void measure(const KeptArm& ours, const KeptArm& expected, Parts& parts, bool both_wide);
  Agreement compare(const KeptArm& ours, KeptArm& expected, Parts& parts, const ArmTerms& terms);
  /// Why the difference in these parts may be no fault; empty if nothing excuses it.
  std::string excuse(const KeptArm& ours, KeptArm& expected, Parts parts, ArmTerms terms);

  Requests* requests_;
  protocol::Shelving shelving_;
};

}  // namespace ksweep
