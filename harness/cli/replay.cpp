#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "harness/cli/catalog.h"
#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/core/errors.h"

namespace ksweep::cli {

int replay(const ReplayOptions& options) {
  const Plan plan = load_run(options.directory).header.plan;
  select_case(plan.grid, options.selection);  // Bad input is refused before libtorch loads.
  const std::string plugin =
      plan.source.empty() ? find_scenario(plan.scenario, {}).plugin.string() : plan.source;

  // This process becomes the worker, so a debugger or a profiler around it sees the case.
  std::array<std::string, 5> words{worker_program(), "--replay", plugin, options.directory,
                                   options.selection};
  std::array<char*, words.size() + 1> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::signal(SIGPIPE, SIG_DFL);
  ::execv(arguments[0], arguments.data());
  throw MachineError(
      fmt::format("cannot start {}: {}. Rebuild ksweep with `make`", words[0], last_error()));
}

}  // namespace ksweep::cli
