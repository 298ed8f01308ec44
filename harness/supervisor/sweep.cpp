#include "harness/supervisor/sweep.h"

#include <fmt/format.h>

#include "harness/core/text.h"
#include "harness/plan/pruner.h"
#include "harness/supervisor/attempt.h"

namespace ksweep {
namespace {

class Sweep {
 public:
  Sweep(const Plan& plan, Lease& lease)
      : settings_(plan.settings),
        lease_(&lease),
        jobs_(plan),
        pruner_(plan.grid, plan.settings.timeout) {}

  void observe(const Record& record) {
    if (settings_.prune) pruner_.observe(record);
  }

  Record decide(const Case& point) {
    if (auto inferred = pruner_.infer(point)) return *std::move(inferred);
    if (settings_.isolate && !lease_->is_fresh()) lease_->retire();
    const bool reused = !lease_->is_fresh();
    Record first = attempt(point);
    if (!reused || (first.outcome != Outcome::oom && first.outcome != Outcome::crash)) return first;

    // An earlier case may have leaked, fragmented or corrupted this worker's memory.
    lease_->retire();
    Record second = attempt(point);
    second.wall += first.wall;
    if (second.outcome == Outcome::ok && second.evidence.empty()) {
      second.evidence = fmt::format("passed in a fresh worker, after {} in a reused one: {}",
                                    to_text(first.outcome), first_line(first.evidence, 200));
    }
    return second;
  }

 private:
  Record attempt(const Case& point) {
    // Under --isolate every case pays for start-up alike, and the pruner sees how much.
    const bool primed = settings_.isolate || prime(point);
    Record record = attempt_case(*lease_, jobs_.make(point), settings_);
    record.conclusive = pruner_.is_conclusive(record, primed);
    return record;
  }

  /// Whether the worker has paid the one-off costs of this case's series.
  bool prime(const Case& point) {
    const std::optional<Case> primer = pruner_.primer(point);
    if (!primer) return false;
    std::size_t& generation = primed_in_[*primer];
    if (generation == lease_->generation()) return true;
    if (!rehearse_case(*lease_, jobs_.make(*primer), settings_)) return false;
    generation = lease_->generation();
    return true;
  }

  Settings settings_;
  Lease* lease_;
  JobMaker jobs_;
  Pruner pruner_;
  std::map<Case, std::size_t> primed_in_;
};

}  // namespace

void run_sweep(const Plan& plan, const std::map<std::size_t, Record>& finished, Lease& lease,
               const std::function<void(const Record&)>& sink) {
  Sweep sweep{plan, lease};
  for (const std::size_t index : plan.grid.smallest_first()) {
    if (const auto known = finished.find(index); known != finished.end()) {
      sweep.observe(known->second);
      continue;
    }
    const Record record = sweep.decide(plan.grid.at(index));
    sweep.observe(record);
    sink(record);
  }
}

}  // namespace ksweep
