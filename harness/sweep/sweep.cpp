#include "harness/sweep/sweep.h"

#include <fmt/format.h>

#include <deque>
#include <list>
#include <thread>

#include "harness/compare/comparison.h"
#include "harness/core/text.h"
#include "harness/sweep/cell_runner.h"

namespace ksweep {
namespace {

class Sweep {
 public:
  Sweep(Results& results, const std::vector<Pool*>& pools, const Observer& observer)
      : observer_(&observer), recorder_(results, observer.record) {
    for (Pool* const pool : pools) {
      runners_.emplace_back(recorder_, *pool);
      for (const auto& [index, record] : results.records) {
        if (record.peak_flops_per_s || record.peak_bytes_per_s)
          pool->peaks().observe(record, results.grid().expand(record.point));
      }
    }
  }

  void run_pass(const std::vector<Cell>& cells, std::int64_t replicate) {
    Pass pass{.replicate = replicate};
    for (const Cell& cell : cells) {
      queue_.push_back(&cell);
      pass.cases += cell.size();
      for (const std::size_t index : cell) {
        if (const auto known = recorder_.find(index, replicate)) {
          pass.counts.add(known->outcome);
          ++pass.finished;
        }
      }
    }
    observer_->begin(pass);
    // A cell can come back to the queue after the other pools have found it empty.
    while (!queue_.empty()) drain(replicate);
    for (const CellRunner& runner : runners_) runner.pool().stop();
  }

 private:
  void drain(std::int64_t replicate) {
    {
      std::vector<std::jthread> threads;
      threads.reserve(runners_.size());
      for (CellRunner& runner : runners_)
        threads.emplace_back([this, &runner, replicate] { work(runner, replicate); });
    }
    if (fatal_) std::rethrow_exception(fatal_);
    for (const auto& [runner, reason] : std::exchange(lost_, {})) {
      if (runners_.size() == 1) throw WorkerUnavailable(reason);
      observer_->warn(fmt::format("{} was retired, and its cases went to the others: {}",
                                  runner->pool().device(), first_line(reason, 200)));
      runner->pool().stop();
      runners_.remove_if(
          [gone = runner](const CellRunner& candidate) { return &candidate == gone; });
    }
  }

  void work(CellRunner& runner, std::int64_t replicate) {
    std::unique_lock lock{mutex_};
    while (!queue_.empty() && !fatal_) {
      const Cell* const cell = queue_.front();
      queue_.pop_front();
      lock.unlock();
      try {
        runner.run(*cell, replicate);
        lock.lock();
      } catch (const WorkerUnavailable& error) {
        lock.lock();
        queue_.push_front(cell);
        lost_.emplace_back(&runner, error.what());
        return;
      } catch (...) {
        lock.lock();
        if (!fatal_) fatal_ = std::current_exception();
      }
    }
  }

  const Observer* observer_;
  Recorder recorder_;
  std::list<CellRunner> runners_;
  std::mutex mutex_;
  std::deque<const Cell*> queue_;
  std::vector<std::pair<const CellRunner*, std::string>> lost_;
  std::exception_ptr fatal_;
};

/// It looks at so many replicates and no more, so that a resumed run decides as the first did.
void keep_undecided(std::vector<Cell>& cells, Results& results, std::int64_t replicates) {
  const Settings& settings = results.header.plan.settings;
  results.merge();
  std::set<std::size_t> open;
  for (const compare::Pair& pair :
       compare::over_axis(results, settings.compare,
                          {.effect = settings.effect, .replicates = replicates})
           .pairs) {
    if (pair.verdict == compare::Verdict::undecided)
      open.insert({pair.index, results.grid().first_along({settings.compare}, pair.index)});
  }
  for (Cell& cell : cells)
    std::erase_if(cell, [&](std::size_t index) { return !open.contains(index); });
  std::erase(cells, Cell{});
}

}  // namespace

void run_sweep(Results& results, std::vector<Cell> cells, const std::vector<Pool*>& pools,
               const Observer& observer) {
  Sweep sweep{results, pools, observer};
  std::int64_t replicate = 0;
  for (const std::int64_t look : looks(results.header.plan.settings)) {
    if (replicate > 0) keep_undecided(cells, results, replicate);
    for (; replicate < look && !cells.empty(); ++replicate) sweep.run_pass(cells, replicate);
  }
}

}  // namespace ksweep
