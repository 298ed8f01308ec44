#include "harness/sweep/sweep.h"

#include "harness/compare/comparison.h"
#include "harness/sweep/runners.h"

namespace ksweep {
namespace {

void run_pass(Runners& runners, const std::vector<Cell>& cells, std::int64_t replicate,
              const Observer& observer) {
  Pass pass{.replicate = replicate};
  for (const Cell& cell : cells) {
    pass.cases += cell.size();
    for (const std::size_t index : cell) {
      if (const auto known = runners.recorder().find(index, replicate)) {
        pass.counts.add(known->outcome);
        ++pass.finished;
      }
    }
  }
  observer.begin(pass);
  runners.share(cells.size(),
                [&](CellRunner& runner, std::size_t cell) { runner.run(cells[cell], replicate); });
}

/// It looks at so many replicates and no more, so that a resumed run decides as the first did.
void keep_undecided(std::vector<Cell>& cells, Results& results, std::int64_t replicates) {
  const Settings& settings = results.header.plan.settings;
  results.merge();
  std::set<std::size_t> open;
  for (const compare::Pair& pair :
       compare::over_axis(results, settings.compare,
                          {.effect = settings.effect, .replicates = replicates})
           .pairs) {
    if (pair.verdict == compare::Verdict::undecided) open.insert({pair.index, pair.baseline_index});
  }
  for (Cell& cell : cells)
    std::erase_if(cell, [&](std::size_t index) { return !open.contains(index); });
  std::erase(cells, Cell{});
}

}  // namespace

void run_sweep(Results& results, std::vector<Cell> cells, const std::vector<Pool*>& pools,
               const Observer& observer) {
  Runners runners{results, pools, observer};
  std::int64_t replicate = 0;
  for (const std::int64_t look : looks(results.header.plan.settings)) {
    if (replicate > 0) keep_undecided(cells, results, replicate);
    for (; replicate < look && !cells.empty(); ++replicate)
      run_pass(runners, cells, replicate, observer);
  }
}

}  // namespace ksweep
