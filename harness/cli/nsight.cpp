#include "harness/cli/nsight.h"

#include <fmt/format.h>
#include <unistd.h>

#include "harness/cli/console.h"
#include "harness/cli/programs.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/plan/requests.h"
#include "profiling/nsight/commands.h"
#include "profiling/nsight/counters.h"

namespace ksweep::cli {

namespace fs = std::filesystem;

Command replay_command(const std::string& directory, const Grid& grid, const Case& point,
                       const std::string& device) {
  Command command = own_command();
  command.insert(command.end(), {"replay", directory, "--once"});
  Case varied = point;
  std::erase_if(varied,
                [&](const auto& entry) { return grid.find(entry.first)->values.size() == 1; });
  if (!varied.empty()) command.push_back("--case=" + to_text(varied));
  if (!device.empty()) command.push_back("--device=" + device);
  return command;
}

fs::path find_nsight(const std::string& tool) {
  for (const fs::path& name : {fs::path{tool}, fs::path{variable("CUDA_HOME")} / "bin" / tool,
                               "/usr/local/cuda/bin" / fs::path{tool}}) {
    if (const auto found = find_program(name)) return *found;
  }
  throw MachineError(fmt::format("{} was not found; install NVIDIA Nsight {} and put it on PATH",
                                 tool, tool == "ncu" ? "Compute" : "Systems"));
}

CounterReader::CounterReader(const Plan& plan, fs::path directory, const Interrupts& interrupts)
    : plan_(&plan),
      directory_(std::move(directory)),
      interrupts_(&interrupts),
      ncu_(find_nsight("ncu")) {}

void CounterReader::operator()(Record& record, const std::string& device) {
  profiling::Counts counts{.obstacle = denial_};
  if (denial_.empty()) {
    const fs::path log = directory_ / fmt::format(".ncu-{}-{}.csv", ::getpid(), device);
    Command command = profiling::ncu_counters(log, JobMaker{*plan_}.make(record.point).cold);
    command[0] = ncu_;
    command = with_variables(command, {{"LC_ALL", "C"}});
    std::ranges::copy(replay_command(directory_, plan_->grid, record.point, device),
                      std::back_inserter(command));
    // It replays each kernel several times, and its worker has yet to start.
    const Finished run =
        run_program(command, *interrupts_, {.limit = start_limit + plan_->settings.timeout});
    counts = profiling::parse_counters(try_read_file(log).value_or("") + run.output);
    if (run.status != 0 && counts.obstacle.empty())
      counts = {.obstacle = "ncu failed or ran past the time limit"};
    std::error_code gone;
    fs::remove(log, gone);
  }
  if (counts.denied) denial_ = counts.obstacle;
  record.profile.merge(counts.figures);
  if (!counts.obstacle.empty())
    record.remarks.push_back("counters unavailable: " + counts.obstacle);
}

}  // namespace ksweep::cli
