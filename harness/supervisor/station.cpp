#include "harness/supervisor/station.h"

#include <algorithm>

namespace ksweep {

Station::Station(Equipment equipment) : equipment_(std::move(equipment)) {
  provenance_ = lease().ready().provenance;
  if (provenance_.contains("device")) equipment_.hello.device = provenance_.at("device");
  if (!lease().is_gpu()) return;
  try {
    nvml_.emplace(provenance_["device_uuid"], equipment_.nvml_library);
    provenance_["driver"] = nvml_->driver_version();
  } catch (const std::runtime_error& error) {
    blind_spot_ = error.what();
  }
}

Lease& Station::lease(int seat) {
  return leases_.try_emplace(seat, equipment_.launcher, equipment_.hello).first->second;
}

void Station::retire() {
  for (auto& [seat, lease] : leases_) lease.retire();
}

Monitor Station::monitor() const {
  if (!nvml_) return {};
  return {.clocks = [this] { return nvml_->clocks(); },
          .strangers =
              [this] {
                const auto ours = std::ranges::count_if(
                    leases_, [](const auto& entry) { return entry.second.is_running(); });
                return std::max<std::int64_t>(0, nvml_->processes().value_or(0) - ours);
              }};
}

}  // namespace ksweep
