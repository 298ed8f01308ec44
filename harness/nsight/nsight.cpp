#include "harness/nsight/nsight.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/journal.h"
#include "harness/nsight/metric_list.h"
#include "harness/process/programs.h"
#include "profiling/nsight/commands.h"

namespace ksweep {

namespace {

/// Each pass starts a worker and prepares the case. A throughput takes about eight passes, and a
/// count about one.
Nanos time_limit(const Settings& settings) {
  const std::int64_t passes = 20 + (8 * std::ssize(settings.counter));
  const Nanos each = settings.timeout + std::chrono::minutes{1};
  return start_limit + (passes * std::min(each, Nanos{std::chrono::years{1}} / passes));
}

class CounterReader {
 public:
  CounterReader(const Plan& plan, fs::path directory)
      : plan_(&plan), directory_(std::move(directory)) {
    for (const profiling::Counter& counter : counters_) metrics_.insert(counter.metric);
    const MetricList list{ncu_, scratch("metrics.txt"), {metrics_.begin(), metrics_.end()}};
    for (const std::string& metric : plan.settings.counter) list.require(metric);
    std::erase_if(metrics_, [&](const std::string& metric) { return list.lacks(metric); });
  }

  void operator()(Record& record, const std::string& device) {
    profiling::Counts counts{.why_missing = denial_};
    const auto was_refused = [&](const std::string& metric) {
      return contains(counts.refused, metric);
    };
    for (bool again = denial_.empty(); again; again = std::erase_if(metrics_, was_refused) > 0)
      counts = measure(record.point, device);
    if (counts.denied) denial_ = counts.why_missing;
    record.profile.merge(counts.figures);
    if (!counts.why_missing.empty())
      record.findings.push_back(
          finding("no profile", "counters unavailable: " + counts.why_missing));
  }

 private:
  [[nodiscard]] fs::path scratch(const std::string& name) const {
    // Shards on several nodes share the directory, and may have the same process id.
    return directory_ / fmt::format(".ncu-{}-{}-{}", host_, ::getpid(), name);
  }

  [[nodiscard]] profiling::Counts measure(const Case& point, const std::string& device) const {
    const fs::path log = scratch(device + ".csv");
    Command command = profiling::ncu_counters(log, metrics_);
    command[0] = ncu_;
    command = with_variables(command, {{"LC_ALL", "C"}});
    // A run that has grown knows the case by more axes, or by another number.
    const std::optional<Header> stored = stored_header(directory_);
    const Plan& whole = stored ? stored->plan : *plan_;
    const Case known = whole.grid.at(CaseMap{*plan_, whole}.find(point).value());
    append(command, replay_command(directory_, whole.grid, known, device));
    const Finished run = run_program(command, {.limit = time_limit(plan_->settings)});
    profiling::Counts counts =
        profiling::parse_counters(try_read_file(log).value_or("") + run.output, counters_);
    std::error_code gone;
    fs::remove(log, gone);
    if (run.status != 0 && !counts.failed)
      return {.why_missing = "ncu failed or ran past the time limit"};
    return counts;
  }

  const Plan* plan_;
  fs::path directory_;
  fs::path ncu_ = find_nsight("ncu");
  std::string host_ = own_provenance().at("host");
  std::vector<profiling::Counter> counters_ = profiling::counters_with(plan_->settings.counter);
  std::set<std::string> metrics_;  ///< Less those that the GPU lacks, one of which can fail all.
  std::string denial_;
};

}  // namespace

Command replay_command(const std::string& directory, const Grid& grid, const Case& point,
                       const std::string& device) {
  Command command = joined(own_command(), {"replay", directory, "--once"});
  if (const Case varied = grid.varying(point); !varied.empty())
    command.push_back("--case=" + to_text(varied));
  if (!device.empty()) command.push_back("--device=" + device);
  return command;
}

fs::path find_nsight(const std::string& tool) {
  for (const fs::path& name : {fs::path{tool}, fs::path{variable("CUDA_HOME")} / "bin" / tool,
                               "/usr/local/cuda/bin" / fs::path{tool}}) {
    if (const auto found = find_program(name)) return *found;
  }
  const std::map<std::string, std::string> products{{"ncu", "NVIDIA Nsight Compute"},
                                                    {"nsys", "NVIDIA Nsight Systems"},
                                                    {"compute-sanitizer", "the CUDA Toolkit"}};
  throw MachineError("{} was not found; install {} and put it on PATH", tool, products.at(tool));
}

CountRecord counter_reader(const Plan& plan, const fs::path& directory) {
  return CounterReader{plan, directory};
}

}  // namespace ksweep
