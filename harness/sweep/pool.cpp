#include "harness/sweep/pool.h"

#include <algorithm>
#include <ranges>

#include "harness/core/errors.h"
#include "harness/core/ranges.h"

namespace ksweep {

Pool::Pool(PoolOptions options) : options_(std::move(options)) {
  for (const auto& [environment, launcher] : options_.launchers) {
    if (std::string refusal = enter(environment); !refusal.empty())
      refusals_[environment] = std::move(refusal);
  }
  if (environments_.empty()) throw MachineError(refusals_.at(options_.launchers.at(0).first));
  // An operator that only some environments lack is an error of those cases alone.
  options_.calls.clear();
  for (const auto& [environment, refusal] : refusals_) enter(environment);

  if (!is_gpu()) return;
  try {
    nvml_.emplace(provenance_["device_uuid"], options_.nvml_library);
    provenance_["driver"] = nvml_->driver_version();
  } catch (const std::runtime_error& error) {
    nvml_error_ = error.what();
  }
}

std::string Pool::enter(const std::string& environment) {
  try {
    for (const Call& call : options_.calls) worker(environment).bind(call);
    const Provenance& facts = environments_[environment] = worker(environment).ready().provenance;
    if (provenance_.empty()) provenance_ = facts;
    options_.worker.hello.device = facts.at("device");
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Worker& Pool::worker(const std::string& environment, int slot) {
  if (const auto known = workers_.find({environment, slot}); known != workers_.end())
    return known->second;
  const auto launcher =
      std::ranges::find(options_.launchers, environment, &std::pair<std::string, Launcher>::first);
  WorkerOptions own = environment == base_environment
                          ? options_.base_worker.value_or(options_.worker)
                          : options_.worker;
  own.environment = environment;
  own.hello.device = device();
  own.spare_bytes = options_.worker.spare_bytes;
  return workers_.try_emplace({environment, slot}, launcher->second, std::move(own), &sharing_)
      .first->second;
}

void Pool::stop() {
  for (auto& [slot, worker] : workers_) worker.stop();
}

void Pool::begin(Turn turn) {
  if (std::exchange(turn_, turn).value_or(turn) == turn) return;
  stop();
  for (const auto& server : options_.servers) server->renew();
}

std::vector<Source> Pool::take_sources() {
  std::vector<Source> sources;
  for (auto& [slot, worker] : workers_) append(sources, worker.take_sources());
  return sources;
}

bool Pool::stop_idle() {
  bool any = false;
  for (auto& [slot, worker] : workers_) {
    if (!worker.is_gpu() || !worker.is_idle()) continue;
    worker.stop();
    any = true;
  }
  return any;
}

void Pool::count(Record& record) {
  stop();
  options_.count(record, device());
}

Monitor Pool::monitor() const {
  if (!nvml_) return {};
  const auto other_processes = [this] {
    const auto ours = std::ranges::count_if(std::views::values(workers_), &Worker::is_running);
    return std::max<std::int64_t>(0, nvml_->processes().value_or(0) - ours);
  };
  return {[this] { return nvml_->clocks(); }, other_processes};
}

}  // namespace ksweep
