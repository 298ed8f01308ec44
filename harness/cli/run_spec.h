#pragma once

#include <set>
#include "harness/cases/shards.h"
#include "harness/cli/commands.h"
#include "harness/loading/catalog.h"

namespace ksweep::cli {

struct PlannedRun {
  Plan plan;
  std::vector<Call> calls;  ///< One of each operator.
  std::set<std::string> retry;
  std::int64_t jobs = 1;
  Shard shard;
  std::shared_ptr<ForkServer> started;
  std::vector<AxisText> picks;  ///< What -a picks of a script's cases.
};

/// The spec that WHAT names, overridden by the flags. It loads no scenario.
Spec make_spec(const RunOptions& options);
std::int64_t parse_jobs(const std::string& text);

/// The spec, checked against its scenario. From here on a signal waits to be asked for.
PlannedRun plan_run(Spec spec, const RunOptions& options = {});

}  // namespace ksweep::cli
