#include "harness/process/launch.h"

#include <unistd.h>

#include <array>

#include "harness/core/checksum.h"
#include "harness/core/console.h"
#include "harness/core/files.h"
#include "harness/core/host.h"
#include "harness/core/text.h"
#include "harness/process/worker_process.h"

namespace ksweep {

Launcher launcher_of(const Command& command, const Interrupts& interrupts) {
  return [&interrupts, command, keeper = keeper_program()] {
    return std::make_unique<WorkerProcess>(keeper, command, interrupts);
  };
}

WorkerOptions worker_options(const Definition& definition, const Settings& settings) {
  const Host host;
  WorkerOptions options{.hello = {.code = definition.code,
                                  .scenario = definition.scenario,
                                  .setup = definition.setup,
                                  .statements = definition.statements,
                                  .impls = {definition.impls.begin(), definition.impls.end()},
                                  .device = settings.device,
                                  .cpu = host.cpu_model(),
                                  .cache_bytes = host.cache_bytes(),
                                  .graphs = settings.method == Method::graph},
                        .gpus = {.installed = host.has_nvidia_gpu()},
                        .memory_limit_bytes = settings.memory_limit_bytes};
  if (const char* const list = std::getenv("CUDA_VISIBLE_DEVICES"))
    options.gpus.visible_devices = list;
  if (const auto available = host.available_bytes()) options.spare_bytes = *available / 5 * 4;
  return options;
}

Settings settings_of(const Header& header, const std::string& device) {
  Settings settings = header.plan.settings;
  settings.device =
      parse_device("--device", device.empty() ? header.provenance.at("device") : device);
  settings.device = split_devices(settings.device).at(0);
  return settings;
}

void warn_of_changes(const Header& header, const Case& point, Provenance workers) {
  const auto own = header.environments.find(environment_of(point));
  const Provenance& stored = own == header.environments.end() ? header.provenance : own->second;
  workers.merge(own_provenance());
  for (const std::string& change : differences(stored, workers))
    tell("warning: since the run, " + change);
}

Provenance own_provenance() {
  std::array<char, 256> host_name{};
  ::gethostname(host_name.data(), host_name.size() - 1);
  return {{"ksweep", KSWEEP_VERSION},
          {"harness_hash", fingerprint_text(read_file("/proc/self/exe"))},
          {"cpu", Host{}.cpu_model()},
          {"host", host_name.data()}};
}

}  // namespace ksweep
