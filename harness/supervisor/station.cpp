#include "harness/supervisor/station.h"

#include <algorithm>

#include "harness/core/errors.h"

namespace ksweep {

Station::Station(Equipment equipment) : equipment_(std::move(equipment)) {
  for (const auto& [environment, launcher] : equipment_.launchers) {
    if (std::string refusal = enter(environment); !refusal.empty())
      refusals_[environment] = std::move(refusal);
  }
  if (environments_.empty()) throw MachineError(refusals_.at(equipment_.launchers.at(0).first));
  // An operator that only some environments lack is an error of those cases alone.
  equipment_.hello.target.calls.clear();
  for (const auto& [environment, refusal] : refusals_) enter(environment);

  if (!is_gpu()) return;
  try {
    nvml_.emplace(provenance_["device_uuid"], equipment_.nvml_library);
    provenance_["driver"] = nvml_->driver_version();
  } catch (const std::runtime_error& error) {
    blind_spot_ = error.what();
  }
}

std::string Station::enter(const std::string& environment) {
  try {
    const Provenance& facts = environments_[environment] = lease(environment).ready().provenance;
    if (provenance_.empty()) provenance_ = facts;
    if (facts.contains("device")) equipment_.hello.device = facts.at("device");
    return "";
  } catch (const MachineError& error) {
    return error.what();
  }
}

Lease& Station::lease(const std::string& environment, int seat) {
  const auto launcher = std::ranges::find(equipment_.launchers, environment,
                                          &std::pair<std::string, Launcher>::first);
  return leases_.try_emplace({environment, seat}, launcher->second, equipment_.hello, &sharing_)
      .first->second;
}

void Station::retire() {
  for (auto& [seat, lease] : leases_) lease.retire();
}

bool Station::retire_idle() {
  bool any = false;
  for (auto& [seat, lease] : leases_) {
    if (!lease.is_gpu() || !lease.is_idle()) continue;
    lease.retire();
    any = true;
  }
  return any;
}

void Station::count(Record& record) {
  retire();
  equipment_.count(record, device());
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
