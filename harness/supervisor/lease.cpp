#include "harness/supervisor/lease.h"

#include <fmt/format.h>

#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/results/results.h"
#include "harness/supervisor/diagnosis.h"

namespace ksweep {

Lease::Lease(Launcher launcher, protocol::Hello hello, GpuSharing* sharing)
    : launcher_(std::move(launcher)), hello_(std::move(hello)), sharing_(sharing), ready_(start()) {
  // `auto` is decided once. If the GPU is lost later, no replacement may settle for the CPU.
  if (const auto device = ready_.provenance.find("device"); device != ready_.provenance.end()) {
    hello_.device = device->second;
  }
}

protocol::Ready Lease::start() {
  if (sharing_ != nullptr && sharing_->one_at_a_time) sharing_->retire_idle();
  try {
    return launch();
  } catch (const WorkerUnavailable&) {
    if (sharing_ == nullptr || !sharing_->retire_idle()) throw;
  }
  protocol::Ready ready = launch();
  sharing_->one_at_a_time = true;
  return ready;
}

protocol::Ready Lease::launch() {
  constexpr int tries = 3;
  for (int attempt = 1;; ++attempt) {
    worker_ = launcher_();
    protocol::Reply reply = worker_->call(hello_, start_limit).reply;
    if (auto* const ready = std::get_if<protocol::Ready>(&reply)) return std::move(*ready);
    worker_.reset();
    const auto& failure = std::get<protocol::Failure>(reply);
    // The worker's own refusal says what is wrong, and would only be repeated.
    if (failure.outcome == Outcome::error) throw WorkerUnavailable(failure.evidence);
    if (attempt == tries) {
      throw WorkerUnavailable(
          fmt::format("a worker failed to start {} times: {}", tries, failure.evidence));
    }
  }
}

void Lease::revive() {
  if (worker_) return;
  if (const auto found = differences(ready_.provenance, start().provenance); !found.empty()) {
    throw MachineError(
        fmt::format("the build changed during the run ({}); restore it to resume, or start anew",
                    join(found, "; ")));
  }
}

Response Lease::call(const protocol::Request& request, Nanos limit) {
  revive();
  used_ = true;
  holds_case_ = !std::holds_alternative<protocol::Release>(request);
  Response response = worker_->call(request, limit);
  if (auto* const failure = std::get_if<protocol::Failure>(&response.reply)) {
    const bool reported = failure->outcome == Outcome::error || failure->outcome == Outcome::oom;
    if (reported) *failure = diagnose(std::move(*failure));
    if (failure->fatal) retire();
  }
  return response;
}

void Lease::release(Nanos limit) {
  if (used_ && std::holds_alternative<protocol::Failure>(call(protocol::Release{}, limit).reply))
    retire();
}

void Lease::retire() {
  worker_.reset();
  used_ = holds_case_ = false;
  ++generation_;
}

}  // namespace ksweep
