#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"

namespace ksweep {

struct CheckOptions {
  bool differentiates = false;
  bool tf32 = false;
  bool appeal = false;
  std::int64_t seed = 0;
  at::Device device = at::kCPU;
};

/// Calls the workload that was timed once more, so that state left by earlier calls shows. It is
/// judged by the same case prepared anew, whose inputs no kernel has touched.
protocol::Verdict check_workload(const Workload& timed, const std::function<Workload()>& prepare,
                                 const CheckOptions& options);

}  // namespace ksweep
