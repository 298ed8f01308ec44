#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "harness/core/errors.h"
#include "harness/process/device_choice.h"
#include "harness/process/libraries.h"
#include "harness/process/process_state.h"
#include "harness/process/worker_process.h"

namespace ksweep {

/// No worker will start. If one did before, its device is likely lost.
class WorkerUnavailable : public MachineError {
 public:
  using MachineError::MachineError;
};

/// The workers of one GPU, which may take only one process: in EXCLUSIVE_PROCESS mode, or for want
/// of memory for another context.
struct GpuSharing {
  /// Ends the workers that hold no case. False if there was none.
  std::function<bool()> stop_idle;
  /// A worker has started only after that.
  bool one_at_a_time = false;
};

struct WorkerOptions {
  protocol::Hello hello;  ///< Its device may also be "auto" or "cuda".
  GpuPresence gpus;
  std::optional<std::int64_t> memory_limit_bytes;
  std::optional<std::int64_t> spare_bytes;  ///< What a case may take on the CPU without that.
  std::string environment;
  std::map<std::string, std::string> impl_errors;  ///< As in Definition.
};

/// A worker on one device. Whenever its process has been stopped, the next request starts another.
class Worker {
 public:
  /// Starts the first worker. This, `call` and `ensure_started` throw WorkerUnavailable if none
  /// will start.
  Worker(Launcher launcher, WorkerOptions options, GpuSharing* sharing = nullptr);

  /// What the first worker said. Later ones must be of the same build, on the same device.
  [[nodiscard]] const protocol::Ready& ready() const { return ready_; }
  /// Chooses an operator's overload among those of this worker's PyTorch. Throws InputError.
  Call bind(const Call& call, const std::string& dtype = "float32");
  /// Completes the request, with its overload and its label, and sends it.
  Response prepare(protocol::Prepare& request, Nanos limit);
  /// A fatal failure stops the process, and so does releasing a case that left it changed.
  Response call(const protocol::Request& request, Nanos limit);
  /// Starts a worker now, unless one is running.
  void ensure_started();
  /// Frees the case, or else stops the process.
  void release(Nanos limit);
  void stop();
  /// What its processes have loaded since the last call.
  std::vector<Source> take_sources() { return std::exchange(sources_, {}); }
  [[nodiscard]] bool is_gpu() const { return ready_.method == "cuda_events"; }
  /// Of the host's memory.
  [[nodiscard]] std::int64_t spare_bytes() const { return options_.spare_bytes.value_or(0); }
  /// PyTorch's switches, less any rounding that this worker's GPU does not do.
  [[nodiscard]] Switches in_force(Switches switches) const;
  /// Shorter samples would show the timer's own cost and resolution.
  [[nodiscard]] Nanos shortest_sample() const;
  [[nodiscard]] bool is_running() const { return connection_ != nullptr; }
  [[nodiscard]] bool is_idle() const {
    return is_running() && !holds_case_ && !(used_ && options_.hello.script);
  }

  /// Whether the next case would be the first of its process.
  [[nodiscard]] bool is_fresh() const { return !used_; }
  /// Differs from every earlier value once the process has been stopped.
  [[nodiscard]] std::size_t generation() const { return generation_; }

 private:
  protocol::Ready start();
  protocol::Ready launch();
  protocol::Ready greet();
  /// Notes the sources that the request loaded.
  Response exchange(const protocol::Request& request, Nanos limit);
  void note(std::vector<Source> sources, std::filesystem::file_time_type since);
  template <typename Request>
  Request::Reply ask(const Request& request);

  Launcher launcher_;
  WorkerOptions options_;
  GpuSharing* sharing_;
  std::unique_ptr<Connection> connection_;
  std::map<std::string, protocol::Overloads> overloads_;
  ProcessState state_;
  Libraries libraries_;
  std::vector<Source> sources_;
  std::string impl_;  ///< The added one that the process has imported.
  bool used_ = false;
  bool holds_case_ = false;
  std::size_t generation_ = 1;
  protocol::Ready ready_;  ///< Last, since starting uses the members above.
};

}  // namespace ksweep
