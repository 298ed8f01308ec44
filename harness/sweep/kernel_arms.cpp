#include "harness/sweep/kernel_arms.h"

#include "harness/core/files.h"
#include "harness/core/text.h"

namespace ksweep::autotune {

void KernelArms::approach(Arm& arm, const std::optional<TimerCall>& other) {
  if (!plan_->definition.script) return;
  const Autotuning& known = *plan_->autotuning();
  const Case point = arm.job.point;
  const Work& work = known.works.at(trial_of(known, plan_->grid, point).value().work);
  std::unique_lock lock{mutex_};
  ScriptCursor& cursor =
      cursors_.try_emplace(arm.worker, *arm.worker, no_times_, "", plan_->settings).first->second;
  lock.unlock();
  cursor.steer({.avoided = known.avoided});
  const TimerCall call = other.value_or(work.call);
  if (std::optional<protocol::Failure> failure = cursor.seek(call).failure) {
    arm.approach = [failure] { return failure; };
    return;
  }
  const std::optional<Steering> steering = other ? std::nullopt : arm.job.request.steering;
  arm = cursor.arm_for(call, work.point);
  arm.job.point = point;
  arm.job.request.steering = steering;
}

std::vector<Sighting> SightingLog::take() {
  std::vector<std::string> lines = split(read_file(path()), '\n');
  if (!lines.empty()) lines.pop_back();  // It is empty, unless a worker died as it wrote.
  fs::resize_file(path(), 0);
  return map_each(lines, protocol::decode_sighting);
}

}  // namespace ksweep::autotune
