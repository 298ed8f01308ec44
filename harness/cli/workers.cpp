#include "harness/cli/workers.h"

#include <unistd.h>

#include <array>

#include "harness/cli/console.h"
#include "harness/core/checksum.h"
#include "harness/core/files.h"
#include "harness/core/host.h"
#include "harness/core/text.h"
#include "harness/supervisor/worker_process.h"

namespace ksweep::cli {

Launcher launcher_of(const Command& command, const Interrupts& interrupts) {
  return [&interrupts, command, keeper = keeper_program()] {
    return std::make_unique<WorkerProcess>(keeper, command, interrupts);
  };
}

protocol::Hello make_hello(const protocol::Target& target, const Settings& settings) {
  const Host host;
  protocol::Machine machine{.cpu = host.cpu_model(),
                            .cache_bytes = host.cache_bytes(),
                            .gpu_installed = host.has_nvidia_gpu()};
  if (const auto available = host.available_bytes()) machine.spare_bytes = *available / 5 * 4;
  return {.target = target,
          .device = settings.device,
          .memory_limit_bytes = settings.memory_limit_bytes,
          .machine = machine,
          .graphs = settings.method == Method::graph};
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

}  // namespace ksweep::cli
