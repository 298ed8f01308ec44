#pragma once

#include <ksweep/scenario.h>

#include <deque>
#include <random>

#include "harness/protocol/messages.h"
#include "harness/worker/passes.h"

namespace ksweep {

/// The inputs of the same case under a salt.
using Drawer = std::function<Tensors(std::int64_t)>;

struct TimedCall {
  Tensors values;
  Tensors inputs;
  std::optional<Tensors> outputs;
  std::optional<Backward> backward;
};

/// Makes inputs anew for each timed call, as a request says, and keeps a few calls' answers.
class Renewal {
 public:
  Renewal(Workload workload, const protocol::Prepare& request, Drawer draw);
  Renewal(Renewal&&) = delete;  // Its workload points into it.

  [[nodiscard]] const Workload& timed_workload() const { return timed_; }
  void record(Backward backward);
  std::vector<TimedCall> finish();

 private:
  Tensors next_inputs();
  void keep_latest();

  Workload given_;
  Workload timed_;
  const protocol::Prepare* request_;
  Drawer draw_;
  std::deque<Tensors> held_;
  std::optional<TimedCall> latest_;
  std::vector<TimedCall> kept_;
  std::int64_t calls_ = 0;
  std::mt19937_64 chance_;
};

}  // namespace ksweep
