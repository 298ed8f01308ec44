#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"

namespace ksweep {

struct CheckOptions {
  bool differentiates = false;
  bool tf32 = false;
  std::int64_t seed = 0;
  at::Device device = at::kCPU;
};

struct Hearing {
  protocol::Verdict verdict;
  /// After a failure: judges the very same answers again, so that a kernel which is wrong only now
  /// and then gets no second try. It refers to the workload that was timed.
  std::function<protocol::Verdict()> appeal;
};

/// Calls the workload that was timed once more, so that state left by earlier calls shows. It is
/// judged by the same case prepared anew, whose inputs no kernel has touched.
Hearing check_workload(const Workload& timed, const std::function<Workload()>& prepare,
                       const CheckOptions& options);

}  // namespace ksweep
