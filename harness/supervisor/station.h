#pragma once

#include <map>

#include "harness/supervisor/lease.h"
#include "harness/supervisor/monitor.h"
#include "harness/supervisor/peaks.h"

namespace ksweep {

struct Equipment {
  Launcher launcher;
  protocol::Hello hello;
  /// Adds Nsight Compute's figures to a timed record, from a process of its own.
  std::function<void(Record&, const std::string& device)> count;
  std::string nvml_library = "libnvidia-ml.so.1";
};

/// One device, and the workers that take turns on it.
class Station {
 public:
  /// The worker that traces, and so may never time.
  static constexpr int tracing_seat = -1;

  /// Starts the first worker.
  explicit Station(Equipment equipment);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  ~Station() = default;

  /// Each seat is a process of its own, started when it is first needed.
  Lease& lease(int seat = 0);
  void retire();

  /// The first worker's, and the driver's version.
  [[nodiscard]] const Provenance& provenance() const { return provenance_; }
  /// Why a GPU's clocks cannot be read; empty if they can, and on the CPU.
  [[nodiscard]] const std::string& blind_spot() const { return blind_spot_; }
  [[nodiscard]] Monitor monitor() const;
  Peaks& peaks() { return peaks_; }
  void count(Record& record) const { equipment_.count(record, equipment_.hello.device); }

 private:
  Equipment equipment_;
  std::map<int, Lease> leases_;
  Provenance provenance_;
  std::optional<profiling::Nvml> nvml_;
  std::string blind_spot_;
  Peaks peaks_;
};

}  // namespace ksweep
