#include "harness/sweep/sweep.h"

#include "harness/compare/comparison.h"
#include "harness/sweep/runners.h"

namespace ksweep {

// It judges by so many replicates and no more, so that a resumed run decides as the first did.
std::set<std::size_t> undecided_cases(const Results& results, std::int64_t replicates) {
  const Settings& settings = results.header.plan.settings;
  std::set<std::size_t> open;
  for (const compare::Pair& pair :
       compare::over_axis(results, settings.compare,
                          {.effect = settings.effect, .replicates = replicates})
           .pairs) {
    if (pair.verdict == compare::Verdict::undecided) open.insert({pair.index, pair.baseline_index});
  }
  return open;
}

void run_sweep(Results& results, std::vector<Cell> cells, const std::vector<Pool*>& pools,
               const Observer& observer) {
  const Settings& settings = results.header.plan.settings;
  Runners runners{results, pools, observer};
  for (std::int64_t replicate = 0; replicate < decision_points(settings).back(); ++replicate) {
    if (contains(decision_points(settings), replicate)) {
      results.merge();
      const std::set<std::size_t> open = undecided_cases(results, replicate);
      for (Cell& cell : cells)
        std::erase_if(cell, [&](std::size_t index) { return !open.contains(index); });
      std::erase(cells, Cell{});
    }
    if (cells.empty()) return;
    runners.run_pass(
        {{.replicate = replicate},
         settings.replicates > 1 ? pass_title("replicate", replicate, settings) : ""},
        cells, [&](CellRunner& runner, std::size_t cell) { runner.run(cells[cell], replicate); });
  }
}

}  // namespace ksweep
