#pragma once

#include "harness/checking/references.h"

namespace ksweep {

/// The case's time is not that of its work, and must be taken again with this request.
struct Retiming {
  protocol::Prepare request;
  std::string reason;
};

struct Verdict {
  bool checked = false;
  bool passed = true;
  double error = not_a_number;  ///< The accuracy figure.
  std::string detail;           ///< Why it is wrong.
  Findings findings;            ///< These say why it is unchecked, if it is.
  std::map<std::string, double> metrics;
  std::optional<Retiming> retiming;
  std::vector<CheckStep> steps;
  std::int64_t compared_calls = 0;
  ReferenceUse reference;
  CheckRetry retry = CheckRetry::none;
  /// What PyTorch's switches let the work round float32 to, if the check needed or was asked that.
  std::string rounding;
};

struct CheckOptions {
  bool strict = false;
  Nanos limit{};       ///< On each request.
  Nanos budget{};      ///< The case's. As much again may go to repeating its call.
  double call_ns = 0;  ///< The time that sampling found.
  Switches switches;   ///< Those in force in the case.
  limits::Slowdowns slowdowns;
  CheckRetry retry = CheckRetry::none;  ///< Why it is made again, if it is.
  bool finds_rounding = false;          ///< Even if the answer is right without it.
};

/// Gives a case that was timed its outcome, and all else that the verdict says of it but for its
/// metrics.
void add_verdict(Record& record, const Verdict& verdict);

/// Checks the very workload that was timed, so that state left by its calls shows. It is judged by
/// the same case prepared anew, whose inputs no kernel has touched. A failure is a fault of the
/// workload or of its reference.
std::variant<Verdict, protocol::Failure> check_case(const protocol::Prepare& request,
                                                    const protocol::Checks& checks,
                                                    const Exchange& exchange,
                                                    const CheckOptions& options);

}  // namespace ksweep
