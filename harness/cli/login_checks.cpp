#include "harness/cli/login_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "harness/cli/catalog.h"
#include "harness/cli/console.h"
#include "harness/core/files.h"
#include "harness/core/host.h"
#include "harness/core/text.h"
#include "harness/plan/values.h"

namespace ksweep::cli {
namespace {

/// The line that follows a traceback's last frame; empty if there is no traceback.
std::string exception_in(const std::string& evidence) {
  std::size_t line = evidence.rfind("\n  File \"");
  while (line != std::string::npos && evidence.compare(line, 2, "\n ") == 0)
    line = evidence.find('\n', line + 1);
  return line == std::string::npos ? "" : first_line(evidence.substr(line + 1), 200);
}

/// A file can fail in any way for want of a GPU, so only what cannot be due to that is ruled out.
bool may_want_a_gpu(const LoadError& error) {
  const std::string evidence = error.what();
  if (!error.crashed() && !evidence.starts_with("cannot load ")) return false;
  const std::string exception = exception_in(evidence);
  if (std::ranges::any_of(
          std::array{"SyntaxError", "IndentationError", "TabError", "ModuleNotFoundError"},
          [&](const char* name) { return exception.starts_with(name); })) {
    return false;
  }
  if (exception.empty() && !error.crashed()) {  // The linker's refusal of a plugin.
    return evidence.find("libcuda.so") != std::string::npos ||
           evidence.find("libnvidia-") != std::string::npos;
  }
  // A login node may have a GPU that it keeps from its users.
  return !Host{}.has_nvidia_gpu() ||
         std::ranges::any_of(std::array{"cuda", "nvidia", "gpu", "driver"}, [&](const char* word) {
           return lower(exception).find(word) != std::string::npos;
         });
}

std::int64_t threads_asked(const Spec& spec) {
  const auto given = std::ranges::find(spec.axes, "threads", &AxisText::name);
  if (given == spec.axes.end()) return 1;
  return std::get<std::int64_t>(
      std::ranges::max(parse_values(size_axis("threads", {}), given->values)));
}

}  // namespace

TaskSize check_before_queueing(const RunOptions& options, const Interrupts& interrupts) {
  try {
    const PlannedRun run = plan_run(options, interrupts);
    if (std::error_code absent; std::filesystem::is_directory(options.output, absent))
      find_earlier(options.output, run.plan, {});
    return {run.plan.settings, run.jobs, most_threads(run.plan.grid)};
  } catch (const LoadError& error) {
    const Spec spec = make_spec(options);
    if (spec.settings.device == "cpu" || !may_want_a_gpu(error)) throw;
    if (!spec.case_file.empty()) read_input_file(spec.case_file);
    TaskSize size{spec.settings, parse_jobs(options.jobs), threads_asked(spec)};
    const std::string exception = exception_in(error.what());
    tell(fmt::format(
        "warning: {} does not load here, perhaps for want of a GPU ({}). Checking it, its axes and "
        "any earlier run in {} is left to the tasks",
        spec.definition.file(), exception.empty() ? first_line(error.what(), 200) : exception,
        options.output));
    return size;
  }
}

}  // namespace ksweep::cli
