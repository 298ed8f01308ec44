#pragma once

#include <map>

#include "harness/supervisor/lease.h"
#include "harness/supervisor/monitor.h"
#include "harness/supervisor/peaks.h"

namespace ksweep {

struct Equipment {
  /// By the name of their environment, which is empty if the run has none.
  std::vector<std::pair<std::string, Launcher>> launchers;
  protocol::Hello hello;
  /// Adds Nsight Compute's figures to a timed record, from a process of its own.
  std::function<void(Record&, const std::string& device)> count;
  std::string nvml_library = "libnvidia-ml.so.1";
};

/// One GPU or one set of cores, and the workers that take turns on it.
class Station {
 public:
  /// The worker that traces, and so may never time.
  static constexpr int tracing_seat = -1;

  /// Starts a worker in each environment. Throws MachineError if none of them can run the cases.
  explicit Station(Equipment equipment);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  ~Station() = default;

  /// Each seat of each environment is a process of its own, started when it is first needed.
  Lease& lease(const std::string& environment = "", int seat = 0);
  void retire();
  /// Whether the GPU has turned out to take only one of our processes.
  [[nodiscard]] bool takes_one_process() const { return sharing_.one_at_a_time; }

  [[nodiscard]] const std::string& device() const { return equipment_.hello.device; }
  [[nodiscard]] bool is_gpu() const { return leases_.begin()->second.is_gpu(); }
  /// That of the first environment that works, and the driver's version.
  [[nodiscard]] const Provenance& provenance() const { return provenance_; }
  /// Those that work.
  [[nodiscard]] const std::map<std::string, Provenance>& environments() const {
    return environments_;
  }
  /// Why an environment can run none of the cases, or not all of them.
  [[nodiscard]] const std::map<std::string, std::string>& refusals() const { return refusals_; }
  /// Why a GPU's clocks cannot be read; empty if they can, and on the CPU.
  [[nodiscard]] const std::string& blind_spot() const { return blind_spot_; }
  [[nodiscard]] Monitor monitor() const;
  Peaks& peaks() { return peaks_; }
  /// The workers end first, since Nsight Compute's process needs the GPU too.
  void count(Record& record);

 private:
  /// The refusal, or nothing.
  std::string enter(const std::string& environment);
  bool retire_idle();

  Equipment equipment_;
  GpuSharing sharing_{[this] { return retire_idle(); }};
  std::map<std::pair<std::string, int>, Lease> leases_;
  Provenance provenance_;
  std::map<std::string, Provenance> environments_;
  std::map<std::string, std::string> refusals_;
  std::optional<profiling::Nvml> nvml_;
  std::string blind_spot_;
  Peaks peaks_;
};

}  // namespace ksweep
