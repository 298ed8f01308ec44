#include <fmt/format.h>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/loading/catalog.h"
#include "harness/nsight/nsight.h"
#include "harness/process/builds.h"
#include "harness/report/report.h"
#include "harness/sampling/statistics.h"
#include "harness/sweep/pool.h"
#include "harness/sweep/run_cases.h"

namespace ksweep::cli {
namespace {

class Checklist {
 public:
  /// A part that is `vital` makes the machine unusable if it fails. `examine` says what it found,
  /// or throws with the remedy.
  void add(const std::string& part, bool vital, const std::function<std::string()>& examine) {
    try {
      table_.rows.push_back({{part, "ok", examine()}});
    } catch (const Interrupted&) {
      throw;
    } catch (const std::runtime_error& error) {
      table_.rows.push_back({{part, vital ? "FAILS" : "absent", first_line(error.what(), 300)},
                             vital ? Table::Tone::fault : Table::Tone::warning});
      usable_ = usable_ && !vital;
    }
  }

  [[nodiscard]] int conclude() {
    table_.footer = {usable_ ? "ksweep can time cases here."
                             : "Mend what fails before you trust a time from this machine."};
    print(table_);
    return usable_ ? 0 : 2;
  }

 private:
  Table table_{.columns = {{"part"}, {"state"}, {"finding"}}};
  bool usable_ = true;
};

Job spin_job(std::int64_t microseconds) {
  const Case point{{"us", microseconds}, {"threads", 1}};
  return {.point = point, .request = {.point = point}};
}

std::string judge_timer(Pool& pool) {
  std::vector<std::string> readings;
  for (const std::int64_t microseconds : {100, 5000}) {
    const Record record =
        run_cases({{&pool.worker(), spin_job(microseconds)}}, {}, {}, pool.monitor()).at(0);
    if (record.outcome != Outcome::ok) throw MachineError(record.evidence);
    // The shortest sample, since other work on the machine only lengthens them.
    const Measurement& timing = *record.timing;
    const double known_ns = 1e3 * static_cast<double>(microseconds);
    readings.push_back(
        fmt::format("{} reads {}", format_time(known_ns, 1), format_time(timing.min_ns, 4)));
    // A GPU's own clock ticks once a microsecond, and kernels lie about two apart.
    if (std::abs(timing.min_ns - known_ns) > (0.01 * known_ns) + 4e3) {
      throw MachineError(readings.back() +
                         "; look for other work on the device, or a profiler or debugger");
    }
    if (microseconds > 100) readings.push_back("by " + timing.method);
  }
  return join(readings, ", ");
}

/// Work on other streams is found by an event that waits for the whole context. The rules that
/// choose a method take only so much jitter in that event for the driver's own.
std::string judge_context_events(Worker& worker) {
  using namespace protocol;
  if (fact(worker.ready().provenance, "holds_every_stream") == "false")
    throw MachineError("the driver is older than CUDA 12.5, and cannot wait for every stream");
  Job job = spin_job(100);
  const Measure gated{
      .warmup = 1, .samples = 50, .method = Method::blocked, .hold = hold_for(100e3)};
  Reply reply = worker.prepare(job.request, start_limit).reply;
  if (!std::holds_alternative<Failure>(reply)) reply = worker.call(gated, start_limit).reply;
  worker.release(start_limit);
  if (const auto* const failure = std::get_if<Failure>(&reply))
    throw MachineError(failure->evidence);
  const std::vector<double>& latencies = std::get<Timings>(reply).stray_ns;
  const double jitter = interquartile_range(latencies);
  std::string finding = fmt::format("waiting for every stream takes {}, with a spread of {}",
                                    format_time(median(latencies), 2), format_time(jitter, 2));
  if (jitter <= gated_jitter_ns) return finding;
  throw MachineError("{}; above {}, work may be timed by cuda_synchronized without need", finding,
                     format_time(gated_jitter_ns, 1));
}

std::string judge_tracer(Pool& pool) {
  if (!pool.worker().is_gpu())
    throw MachineError("there is no GPU to trace; --trace records operators");
  const profiling::Trace trace =
      profile_case(pool.worker("", Pool::tracing_slot), spin_job(100), start_limit);
  if (trace.status != profiling::Trace::Status::complete) throw MachineError(trace.reason);
  if (trace.events.size() != 1)
    throw MachineError("it saw " + counted(trace.events.size(), "kernel") + " in place of one");
  return fmt::format("version {}; it sees a 100 us kernel as {}", pool.provenance().at("cupti"),
                     format_time(static_cast<double>(trace.events[0].duration_ns), 4));
}

std::string judge_clocks(const Pool& pool) {
  const Monitor monitor = pool.monitor();
  const auto clocks = monitor.clocks();
  if (!clocks)
    throw MachineError(pool.nvml_error().empty() ? "there are no GPU clocks to read"
                                                 : pool.nvml_error());
  return fmt::format("SM {} MHz, memory {} MHz{}; other processes on the GPU: {}", clocks->sm_mhz,
                     clocks->memory_mhz, clocks->throttled ? ", throttled" : "",
                     monitor.other_processes());
}

}  // namespace

int doctor(const std::string& device) {
  const Settings settings{.device = split_devices(parse_device("--device", device)).at(0)};
  Checklist checklist;
  std::optional<Pool> pool;
  // Without a compiler, all but C++ scenarios still run.
  const bool has_cpp = find_build(BuildPart::native).why_unbuildable.empty();
  bool built = false;
  checklist.add("build", has_cpp, [&] {
    const Build build = require_build(BuildPart::native);
    built = true;
    return build.lines_of("summary.txt").at(0);
  });
  checklist.add("prefix", true, [] {
    built_in_specs();  // Which throws if the installation is incomplete.
    return prefix().string();
  });
  checklist.add("device", true, [&] {
    const Definition spin = built ? locate({.what = "spin"}) : Definition{};
    pool.emplace(
        PoolOptions{{{"", launcher_of(worker_command(spin, ""))}}, worker_options(spin, settings)});
    return "cases run " + describe_device(pool->provenance());
  });
  const auto require_spin = [&] {
    if (!built) throw MachineError("not tested, since that takes the built-in scenarios");
  };
  if (pool) {
    checklist.add("driver", false, [&] {
      Provenance facts = pool->provenance();
      if (!pool->worker().is_gpu()) throw MachineError("no GPU is in use");
      return fmt::format("{} for CUDA {}, with the runtime {}; GPUs that it sees: {}",
                         facts["driver"], facts["driver_cuda"], facts["cuda"], facts["gpus"]);
    });
    checklist.add("timer", built, [&] {
      require_spin();
      return judge_timer(*pool);
    });
    if (built && pool->is_gpu())
      checklist.add("streams", false, [&] { return judge_context_events(pool->worker()); });
    checklist.add("NVML", false, [&] { return judge_clocks(*pool); });
    checklist.add("CUPTI", false, [&] {
      require_spin();
      return judge_tracer(*pool);
    });
    pool.reset();
  }
  checklist.add("Python", false, [&] {
    const Worker worker{launcher_of(worker_in(own_python(), true)), worker_options({}, settings)};
    const Provenance& facts = worker.ready().provenance;
    return fmt::format("{}, PyTorch {}", facts.at("python"), facts.at("torch"));
  });
  for (const std::string tool : {"ncu", "nsys", "compute-sanitizer"})
    checklist.add(tool, false, [&] { return find_nsight(tool).string(); });
  return checklist.conclude();
}

}  // namespace ksweep::cli
