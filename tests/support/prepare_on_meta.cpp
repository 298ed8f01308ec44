// prepare_on_meta FILE...: prepares each call of these recordings on meta tensors and makes it
// once. It prints a line for each: its calls, its operator, and why it failed if it did.

#include <fmt/format.h>

#include <span>

#include "harness/cases/jobs.h"
#include "harness/cli/run_spec.h"
#include "harness/core/text.h"

int main(int argc, char** argv) try {
  using namespace ksweep;
  using namespace protocol;
  const Settings settings{.device = "meta"};
  // Many operators have their meta kernels in Python.
  Worker worker{launcher_of(worker_in(own_python(), true)), worker_options({}, settings)};
  for (const char* const file : std::span{argv + 1, argv + argc}) {
    const Plan plan = cli::plan_run(find_spec(file)).plan;
    for (std::size_t index = 0; index < plan.grid.size(); ++index) {
      Job job = JobMaker{plan}.make(plan.grid.at(index));
      Reply reply = Failure{.evidence = job.skip_reason};
      if (job.skip_reason.empty()) reply = worker.prepare(job.request, start_limit).reply;
      if (std::holds_alternative<Prepared>(reply))
        reply = worker.call(Measure{}, start_limit).reply;
      const auto* const failure = std::get_if<Failure>(&reply);
      const Case point = plan.grid.expand(job.point);
      fmt::print("{}\t{}\t{}\n", to_text(*find_value(point, "calls")),
                 to_text(*find_value(point, "op")),
                 failure == nullptr ? "" : first_line(failure->evidence, 200));
    }
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
