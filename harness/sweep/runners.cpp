#include "harness/sweep/runners.h"

#include <fmt/format.h>

#include <ranges>
#include <thread>

#include "harness/core/text.h"

namespace ksweep {

std::string pass_title(const char* noun, std::int64_t number, const Settings& settings) {
  return number < settings.replicates
             ? fmt::format("{} {} of {}", noun, number + 1, settings.replicates)
             : fmt::format("{} {}, for the undecided", noun, number + 1);
}

Runners::Runners(Results& results, const std::vector<Pool*>& pools, const Observer& observer)
    : observer_(&observer), recorder_(results, observer.record) {
  if (results.header.plan.settings.tuning) references_.emplace();
  for (Pool* const pool : pools) {
    runners_.emplace_back(recorder_, *pool, references_ ? references_->path() : "");
    for (const auto& [index, record] : results.records) {
      if (record.peak_flops_per_s || record.peak_bytes_per_s)
        pool->peaks().observe(record, results.grid().expand(record.point));
    }
  }
}

void Runners::share(std::size_t count, const Task& task) {
  for (std::size_t number = 0; number < count; ++number) queue_.push_back(number);
  // A task can come back to the queue after the other pools have found it empty.
  while (!queue_.empty()) drain(task);
  for (const CellRunner& runner : runners_) runner.pool().stop();
}

void Runners::run_pass(Pass pass, const std::vector<Cell>& cells, const Task& task) {
  for (const std::size_t index : cells | std::views::join) {
    ++pass.cases;
    if (const auto known = recorder_.find(index, pass.turn)) {
      ++pass.counts[known->outcome];
      ++pass.finished;
    }
  }
  observer_->begin(pass);
  for (const CellRunner& runner : runners_) runner.pool().begin(pass.turn);
  share(cells.size(), task);
}

void Runners::drain(const Task& task) {
  {
    std::vector<std::jthread> threads;
    threads.reserve(runners_.size());
    for (CellRunner& runner : runners_)
      threads.emplace_back([this, &runner, &task] { work(runner, task); });
  }
  if (fatal_) std::rethrow_exception(fatal_);
  for (const auto& [runner, reason] : std::exchange(lost_, {})) {
    if (runners_.size() == 1) throw WorkerUnavailable(reason);
    observer_->warn(fmt::format("{} is no longer used, and its cases went to the other workers: {}",
                                runner->pool().device(), first_line(reason, 200)));
    runner->pool().stop();
    runners_.remove_if([gone = runner](const CellRunner& candidate) { return &candidate == gone; });
  }
}

void Runners::work(CellRunner& runner, const Task& task) {
  std::unique_lock lock{mutex_};
  while (!queue_.empty() && !fatal_) {
    const std::size_t number = queue_.front();
    queue_.pop_front();
    lock.unlock();
    try {
      task(runner, number);
      lock.lock();
    } catch (const WorkerUnavailable& error) {
      lock.lock();
      queue_.push_front(number);
      lost_.emplace_back(&runner, error.what());
      return;
    } catch (...) {
      lock.lock();
      if (!fatal_) fatal_ = std::current_exception();
    }
  }
}

}  // namespace ksweep
