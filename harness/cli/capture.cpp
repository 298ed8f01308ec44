#include <fmt/format.h>

#include "harness/cases/jobs.h"
#include "harness/cli/console.h"
#include "harness/cli/run_spec.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/recordings/ops_file.h"

namespace ksweep::cli {
namespace {

Spec spec_to_capture(RunOptions options) {
  if (!lower(options.output).ends_with(".ops"))
    throw InputError("-o {}: a file of captured calls ends in .ops; rename it", options.output);
  const auto device = options.settings.find("device");
  const bool on_meta = device != options.settings.end() && device->second == "meta";
  if (on_meta) options.settings.erase(device);
  Spec spec = make_spec(options);
  if (spec.definition.kind() != Definition::Kind::python) {
    throw InputError(
        "capture takes a Python scenario or a KernelBench problem, and not {}; give a .py file",
        options.what);
  }
  spec.definition.on_meta = on_meta;
  spec.settings.device = on_meta ? "meta" : split_devices(spec.settings.device).at(0);
  return spec;
}

Case only_case(const Grid& grid) {
  for (const Dimension& axis : grid.dimensions()) {
    if (axis.values.size() == 1) continue;
    throw InputError(
        "capture records one case, and {0} has the values {1}; choose one, as in -a {0}={2}",
        axis.name, abbreviate(axis.values), to_text(axis.values[0]));
  }
  return grid.at(0);
}

}  // namespace

int capture(const RunOptions& options) {
  const PlannedRun run = plan_run(spec_to_capture(options));
  const Plan& plan = run.plan;
  const Case point = only_case(plan.grid);
  const Command command = worker_command(plan.definition, environment_of(point));
  const bool is_started = run.started && run.started->command() == command;
  Worker worker{is_started ? launcher_of(run.started) : launcher_of(command),
                worker_options(plan.definition, plan.settings)};
  const protocol::Reply reply =
      worker.call(protocol::Capture{JobMaker{plan}.make(point).request}, std::chrono::years{1})
          .reply;
  if (const auto* const failure = std::get_if<protocol::Failure>(&reply)) {
    tell(fmt::format("Nothing was captured. {}: {}{}", to_text(failure->outcome), failure->evidence,
                     failure->outcome == Outcome::oom ? "\n--device meta needs no memory." : ""));
    return 1;
  }
  const auto& captured = std::get<protocol::Captured>(reply);
  CallList list;
  list.facts = captured.facts;
  std::size_t calls = 0;
  for (const RecordedCall& call : captured.calls) {
    list.add(to_listed(call));
    calls += call.calls;
  }
  if (calls == 0)
    throw InputError("{} calls no operator of PyTorch's; check the scenario", options.what);
  const Provenance& facts = worker.ready().provenance;
  replace_file(options.output,
               to_ops_file(list, fmt::format("The operators of {} with {}, on {} in PyTorch {}.",
                                             plan.scenario, to_text(point), fact(facts, "device"),
                                             fact(facts, "torch"))));
  tell(fmt::format("Saved {}, {} of them distinct, in {}", counted(calls, "call"),
                   with_commas(list.calls().size()), options.output));
  if (const std::string unseen = describe_unseen(list.facts); !unseen.empty())
    tell(fmt::format("warning: the model also made {}, which a capture cannot replay", unseen));
  if (captured.under_other_settings > 0) {
    tell(
        fmt::format("warning: the model changed PyTorch's settings as it ran. The file records the "
                    "settings that most of the work had, and {} ran under other settings",
                    counted(captured.under_other_settings, "call")));
  }
  return 0;
}

}  // namespace ksweep::cli
