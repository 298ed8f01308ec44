#pragma once

#include "harness/core/switches.h"
#include "harness/worker/case_inputs.h"

namespace ksweep {

/// The switches of PyTorch that are axes, as they were when this was made.
class SwitchDefaults {
 public:
  SwitchDefaults();

  /// Sets each of them: to its axis if the case gives that, and otherwise to its default.
  void apply(const CaseParams& params) const;

 private:
  bool mkldnn_;
  bool cudnn_;
  bool tf32_in_cublas_;
  bool tf32_in_cudnn_;
};

Switches read_switches(at::Device device);

}  // namespace ksweep
