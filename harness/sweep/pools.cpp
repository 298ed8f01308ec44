#include "harness/sweep/pools.h"

#include <fmt/format.h>

#include "harness/core/console.h"
#include "harness/core/cores.h"
#include "harness/core/errors.h"
#include "harness/core/host.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

/// A set for each job. It is empty where a lone worker may go wherever the scheduler puts it.
std::vector<Cores> share_cores(const Plan& plan, std::int64_t jobs) {
  const Cores physical = Host{}.physical_cores(allowed_cores());
  if (jobs > std::ssize(physical)) {
    throw InputError("--jobs {} needs a physical core each, and this process may use {}; lower it",
                     jobs, physical.size());
  }
  // A script sets its own number of threads.
  if (plan.definition.script ||
      (jobs == 1 && plan.settings.replicates == 1 && plan.settings.compare.empty()))
    return {{}};
  return deal_cores(physical, jobs, most_threads(plan.grid), current_core());
}

/// Libraries size their thread pools as they load, by these variables.
Command with_threads_for(const Cores& cores, const Command& command) {
  if (cores.empty()) return command;
  const std::string count = std::to_string(cores.size());
  return with_variables(
      command,
      {{"OMP_NUM_THREADS", count}, {"MKL_NUM_THREADS", count}, {"OPENBLAS_NUM_THREADS", count}});
}

/// Environments with the same interpreter share a server. One that is `started` is used if it fits.
void add_launchers(PoolOptions& options, const Definition& definition, const Cores& cores,
                   const std::shared_ptr<ForkServer>& started) {
  std::map<Command, std::shared_ptr<ForkServer>> servers;
  if (started && cores.empty()) servers[started->command()] = started;
  for (const std::string& environment : definition.environment_names()) {
    const Command command = with_threads_for(cores, worker_command(definition, environment));
    std::shared_ptr<ForkServer>& server = servers[command];
    if (!server) server = std::make_shared<ForkServer>(command, cores);
    options.launchers.emplace_back(environment, launcher_of(server));
    options.servers.push_back(server);
  }
}

void warn_of_environments(const Pool& pool, const Definition& definition) {
  std::map<std::string, std::string> owners;
  for (const auto& [name, facts] : pool.environments()) {
    if (!definition.names_interpreters()) break;
    if (facts.contains("torch_leak")) {
      throw InputError(
          "environment {} imports the torch at {}, from {} and not from its own prefix; {}", name,
          fact(facts, "torch_path"), facts.at("torch_leak"),
          facts.at("torch_leak") == "PYTHONPATH"
              ? "unset that"
              : "set PYTHONNOUSERSITE=1, and install torch there");
    }
    if (const auto [owner, added] = owners.emplace(fact(facts, "torch_path"), name); !added) {
      tell(fmt::format("warning: the environments {} and {} import the same torch, at {}",
                       owner->second, name, owner->first));
    }
  }
  for (const auto& [name, refusal] : pool.refusals())
    tell(fmt::format("warning: environment {}: {}", name, first_line(refusal, 300)));
}

/// Such cases run, but their times could be taken for something that they are not.
void warn_of_idle_axes(const Grid& grid, const std::string& device, const Cores& cores) {
  for (const char* const name : {"cudnn", "tf32", "mkldnn"}) {
    if (grid.find(name) != nullptr && (device == "cpu") != (name == std::string_view{"mkldnn"})) {
      tell(fmt::format("warning: the axis {} has no effect on tensors on {}", name, device));
    }
  }
  if (const std::size_t count = (cores.empty() ? allowed_cores() : cores).size();
      most_threads(grid) > static_cast<std::int64_t>(count)) {
    tell(fmt::format("warning: threads={} will share {}", most_threads(grid),
                     counted(count, "core")));
  }
}

void require_a_fit(const Pool& pool, const Settings& settings, std::int64_t jobs) {
  if (pool.device() != "cpu" && jobs > 1) {
    throw InputError(
        "--jobs is for the CPU, and a GPU takes one case at a time; pass --device cpu, or cuda:all "
        "in its place");
  }
  if (!pool.is_gpu()) require_cpu_settings(settings);
}

}  // namespace

std::vector<std::unique_ptr<Pool>> open_pools(const Plan& plan, const std::vector<Call>& calls,
                                              std::int64_t jobs,
                                              const std::filesystem::path& directory,
                                              std::shared_ptr<ForkServer> started) {
  std::vector<std::unique_ptr<Pool>> pools;
  const auto open = [&](const std::string& device, const Cores& cores) {
    PoolOptions options{.worker = worker_options(plan.definition, plan.settings), .calls = calls};
    if (plan.definition.against)
      options.base_worker = worker_options(plan.definition, plan.settings, base_environment);
    options.worker.hello.device = device;
    if (auto& spare = options.worker.spare_bytes) *spare /= jobs;
    add_launchers(options, plan.definition, cores, std::exchange(started, nullptr));
    if (plan.settings.counters) options.count = counter_reader(plan, directory);
    pools.push_back(std::make_unique<Pool>(std::move(options)));
  };

  std::vector<std::string> devices = split_devices(plan.settings.device);
  // A GPU's worker is not pinned: autograd and the driver have threads of their own.
  const bool on_cpu =
      devices[0] == "cpu" || (devices[0] == "auto" && (jobs > 1 || !Host{}.has_nvidia_gpu()));
  const std::vector<Cores> shares = on_cpu ? share_cores(plan, jobs) : std::vector<Cores>(1);
  open(devices[0], shares[0]);
  const Pool& first = *pools[0];
  require_a_fit(first, plan.settings, jobs);
  warn_of_environments(first, plan.definition);
  warn_of_idle_axes(plan.grid, first.device(), shares[0]);
  if (!first.nvml_error().empty())
    tell("warning: ksweep cannot read the GPU's clocks or detect throttling: " +
         first.nvml_error());

  for (std::size_t job = 1; job < shares.size(); ++job) open("cpu", shares[job]);
  for (std::int64_t i = 1;
       plan.settings.device == "cuda:all" && i < parse_integer(fact(first.provenance(), "gpus"));
       ++i) {
    devices.push_back(fmt::format("cuda:{}", i));
  }
  for (std::size_t i = 1; i < devices.size(); ++i) {
    open(devices[i], {});
    if (const std::string model = fact(pools.back()->provenance(), "device_name");
        model != fact(first.provenance(), "device_name")) {
      throw InputError(
          "{} is a {} and {} a {}, whose times cannot be mixed in one run; give --device the GPUs "
          "of one model",
          first.device(), fact(first.provenance(), "device_name"), devices[i], model);
    }
  }
  return pools;
}

}  // namespace ksweep
