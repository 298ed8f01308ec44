#pragma once

#include <cstddef>
#include <memory>

#include "harness/core/errors.h"
#include "harness/supervisor/worker.h"

namespace ksweep {

/// Starting includes loading libtorch, cuBLAS and cuSOLVER, perhaps from a slow network disk.
inline constexpr Nanos start_limit = std::chrono::minutes{5};

/// No worker will start. If one did before, its device is likely lost.
class WorkerUnavailable : public MachineError {
 public:
  using MachineError::MachineError;
};

/// The workers of one GPU, which may take only one process: in EXCLUSIVE_PROCESS mode, or for want
/// of memory for another context.
struct GpuSharing {
  /// Ends the workers that hold no case. False if there was none.
  std::function<bool()> retire_idle;
  /// A worker has started only after that.
  bool one_at_a_time = false;
};

/// Keeps one worker on a device, starting a new one whenever the last has been retired.
class Lease {
 public:
  /// Starts the first worker. This, `call` and `revive` throw WorkerUnavailable if none will start.
  Lease(Launcher launcher, protocol::Hello hello, GpuSharing* sharing = nullptr);

  /// What the first worker said. Later ones must be of the same build, on the same device.
  [[nodiscard]] const protocol::Ready& ready() const { return ready_; }
  /// A fatal failure retires the worker.
  Response call(const protocol::Request& request, Nanos limit);
  /// Starts a worker now, unless one is running.
  void revive();
  /// Frees the case, or else retires the worker.
  void release(Nanos limit);
  void retire();
  [[nodiscard]] bool is_gpu() const { return ready_.method == "cuda_events"; }
  [[nodiscard]] bool is_running() const { return worker_ != nullptr; }
  [[nodiscard]] bool is_idle() const { return is_running() && !holds_case_; }

  /// Whether the next case would be the first of its process.
  [[nodiscard]] bool is_fresh() const { return !used_; }
  /// Differs from every earlier value once the worker has been retired.
  [[nodiscard]] std::size_t generation() const { return generation_; }

 private:
  protocol::Ready start();
  protocol::Ready launch();

  Launcher launcher_;
  protocol::Hello hello_;
  GpuSharing* sharing_;
  std::unique_ptr<Worker> worker_;
  protocol::Ready ready_;
  bool used_ = false;
  bool holds_case_ = false;
  std::size_t generation_ = 1;
};

}  // namespace ksweep
