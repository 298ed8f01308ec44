#include "harness/supervisor/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "harness/core/text.h"
#include "harness/plan/cells.h"
#include "harness/plan/pruner.h"
#include "harness/results/trace_report.h"
#include "harness/supervisor/attempt.h"
#include "harness/supervisor/explain.h"

namespace ksweep {
namespace {

class Sweep {
 public:
  Sweep(const Plan& plan, Station& station, const Sink& sink)
      : plan_(&plan),
        settings_(plan.settings),
        station_(&station),
        sink_(&sink),
        arm_axes_(arm_axes(plan)),
        jobs_(plan),
        pruner_(plan.grid, plan.settings.timeout) {}

  void run_cell(Cell cell, const std::map<std::size_t, Record>& finished) {
    // Those that held a cell back before go first, which spares the others a second timing.
    std::ranges::stable_partition(
        cell, [this](std::size_t index) { return laggards_.contains(arm(index)); });
    Ceiling ceiling{.method = settings_.method};
    std::map<std::size_t, std::optional<Method>> methods;
    const auto observe = [&](std::size_t index, const Record& record) {
      if (settings_.prune) pruner_.observe(record);
      const std::optional<Method> method = methods[index] = method_of(record);
      if (!method || *method >= ceiling.method) return;
      ceiling = {*method, "timed as " + first_line(to_text(arm(index)), 60) + " must be"};
      if (station_->lease().is_gpu()) laggards_.insert(arm(index));
    };
    for (const std::size_t index : cell) {
      if (const auto known = finished.find(index); known != finished.end()) {
        observe(index, known->second);
        station_->peaks().observe(known->second, plan_->grid.expand(known->second.point));
      }
    }
    const auto is_due = [&](std::size_t index) {
      return !methods.contains(index) || methods[index] > ceiling.method;
    };
    for (auto next = cell.begin(); (next = std::ranges::find_if(cell, is_due)) != cell.end();) {
      Record record = decide(plan_->grid.at(*next), ceiling);
      explain(record);
      (*sink_)(record, methods.contains(*next));
      observe(*next, record);
    }
  }

 private:
  [[nodiscard]] Case arm(std::size_t index) const {
    Case point = plan_->grid.at(index);
    std::erase_if(point, [this](const auto& entry) {
      return std::ranges::count(arm_axes_, entry.first) == 0;
    });
    return point;
  }

  Record decide(const Case& point, const Ceiling& ceiling) {
    if (auto inferred = pruner_.infer(point)) return *std::move(inferred);
    Lease& lease = station_->lease();
    if (settings_.isolate && !lease.is_fresh()) lease.retire();
    const bool reused = !lease.is_fresh();
    Record first = attempt(point, ceiling);
    if (!reused || (first.outcome != Outcome::oom && first.outcome != Outcome::crash)) return first;

    // An earlier case may have leaked, fragmented or corrupted this worker's memory.
    station_->retire();
    Record second = attempt(point, ceiling);
    second.wall += first.wall;
    if (second.outcome == Outcome::ok && second.evidence.empty()) {
      second.evidence = fmt::format("passed in a fresh worker, after {} in a reused one: {}",
                                    to_text(first.outcome), first_line(first.evidence, 200));
    }
    return second;
  }

  Record attempt(const Case& point, const Ceiling& ceiling) {
    // Under --isolate every case pays for start-up alike, and the pruner sees how much.
    const bool primed = settings_.isolate || prime(point);
    Record record =
        attempt_case(station_->lease(), jobs_.make(point), settings_, ceiling, station_->monitor());
    record.conclusive = pruner_.is_conclusive(record, primed);
    return record;
  }

  /// Whether the worker has paid the one-off costs of this case's series.
  bool prime(const Case& point) {
    const std::optional<Case> primer = pruner_.primer(point);
    if (!primer) return false;
    Lease& lease = station_->lease();
    std::size_t& generation = primed_in_[*primer];
    if (generation == lease.generation()) return true;
    if (!rehearse_case(lease, jobs_.make(*primer), settings_)) return false;
    generation = lease.generation();
    return true;
  }

  void explain(Record& record) {
    if (record.outcome != Outcome::ok) return;
    station_->peaks().add_to(record, plan_->grid.expand(record.point), station_->lease());
    if (settings_.trace) {
      Lease& tracer = station_->lease(Station::tracing_seat);
      add_trace(record, profile_case(tracer, jobs_.make(record.point), settings_.timeout));
      if (settings_.isolate) tracer.retire();
    }
    if (settings_.counters) station_->count(record);
  }

  const Plan* plan_;
  Settings settings_;
  Station* station_;
  const Sink* sink_;
  std::vector<std::string> arm_axes_;
  JobMaker jobs_;
  Pruner pruner_;
  std::map<Case, std::size_t> primed_in_;
  std::set<Case> laggards_;
};

}  // namespace

void run_sweep(const Plan& plan, const std::map<std::size_t, Record>& finished, Station& station,
               const Sink& sink) {
  Sweep sweep{plan, station, sink};
  for (Cell& cell : make_cells(plan)) sweep.run_cell(std::move(cell), finished);
}

}  // namespace ksweep
