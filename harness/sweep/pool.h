#pragma once

#include <map>

#include "harness/nsight/nsight.h"
#include "harness/process/worker.h"
#include "harness/sweep/attempt.h"
#include "harness/sweep/peaks.h"

namespace ksweep {

struct PoolOptions {
  /// By the name of their environment, which is empty if the run has none.
  std::vector<std::pair<std::string, Launcher>> launchers;
  WorkerOptions worker;
  std::optional<WorkerOptions> base_worker;  ///< Under --against, for the revision's arm.
  std::vector<Call> calls;  ///< One of each operator, refused at once if no schema fits it.
  CountRecord count;
  std::string nvml_library = "libnvidia-ml.so.1";
  std::vector<std::shared_ptr<ForkServer>> servers;  ///< Those behind the launchers.
};

/// One GPU or one set of cores, and the workers that take turns on it.
class Pool {
 public:
  /// The worker that traces, and so may never time.
  static constexpr int tracing_slot = -1;

  /// Starts a worker in each environment. Throws MachineError if none of them can run the cases.
  explicit Pool(PoolOptions options);
  Pool(Pool&&) = delete;  // Its workers point to it.

  /// Each slot of each environment is a process of its own, started when it is first needed.
  Worker& worker(const std::string& environment = "", int slot = 0);
  void stop();
  /// Forked workers share an address layout and a hash seed, which can make an arm lucky. So the
  /// workers of each turn come from newly started servers.
  void begin(Turn turn);
  /// What its workers have loaded since the last call.
  std::vector<Source> take_sources();
  /// Whether the GPU has turned out to take only one of our processes.
  [[nodiscard]] bool takes_one_process() const { return sharing_.one_at_a_time; }

  [[nodiscard]] const std::string& device() const { return options_.worker.hello.device; }
  [[nodiscard]] bool is_gpu() const { return workers_.begin()->second.is_gpu(); }
  /// That of the first environment that works, and the driver's version.
  [[nodiscard]] const Provenance& provenance() const { return provenance_; }
  /// Those that work.
  [[nodiscard]] const std::map<std::string, Provenance>& environments() const {
    return environments_;
  }
  /// Why an environment can run none of the cases, or not all of them.
  [[nodiscard]] const std::map<std::string, std::string>& refusals() const { return refusals_; }
  /// Why a GPU's clocks cannot be read; empty if they can, and on the CPU.
  [[nodiscard]] const std::string& nvml_error() const { return nvml_error_; }
  [[nodiscard]] Monitor monitor() const;
  Peaks& peaks() { return peaks_; }
  /// The workers end first, since Nsight Compute's process needs the GPU too.
  void count(Record& record);

 private:
  /// The refusal, or nothing.
  std::string enter(const std::string& environment);
  bool stop_idle();

  PoolOptions options_;
  GpuSharing sharing_{[this] { return stop_idle(); }};
  std::map<std::pair<std::string, int>, Worker> workers_;
  Provenance provenance_;
  std::map<std::string, Provenance> environments_;
  std::map<std::string, std::string> refusals_;
  std::optional<profiling::Nvml> nvml_;
  std::string nvml_error_;
  Peaks peaks_;
  std::optional<Turn> turn_;
};

}  // namespace ksweep
