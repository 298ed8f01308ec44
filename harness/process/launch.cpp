#include "harness/process/launch.h"

#include <unistd.h>

#include <array>
#include <regex>

#include "harness/core/checksum.h"
#include "harness/core/console.h"
#include "harness/core/files.h"
#include "harness/core/host.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

/// Whether an environment variable can bear on a time. Results get shared, so it is none that may
/// hold a secret or a place.
bool is_telling(const std::string& name) {
  static const std::regex libraries{"(TRITON|TORCH|PYTORCH|CUBLAS|CUDNN|OMP|MKL|ONEDNN|DNNL).*"};
  static const std::regex left_out{".*(KEY|TOKEN|SECRET|PASS|AUTH|URL|HOST|DIR|PATH|HOME|ROOT).*"};
  return contains(decisive_variables, name) ||
         (std::regex_match(name, libraries) && !std::regex_match(name, left_out));
}

}  // namespace

WorkerOptions worker_options(const Definition& definition, const Settings& settings) {
  const Host host;
  WorkerOptions options{
      .hello = {.code = definition.code,
                .scenario = definition.scenario,
                .setup = definition.setup,
                .statements = definition.statements,
                .impls = definition.impl_code,
                .impls_by_operator = definition.kind() == Definition::Kind::recording,
                .device = settings.device,
                .cache_bytes = host.cache_bytes(),
                .graphs = settings.method == Method::graph},
      .gpus = {.installed = host.has_nvidia_gpu()},
      .memory_limit_bytes = settings.memory_limit_bytes,
      .impl_errors = definition.impl_errors};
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
  workers.merge(own_provenance());
  for (const std::string& change :
       differences(header.provenance_in(environment_of(point)), workers))
    tell("warning: since the run, " + change);
}

Provenance own_provenance() {
  std::array<char, 256> host_name{};
  ::gethostname(host_name.data(), host_name.size() - 1);
  Provenance facts{{"ksweep", KSWEEP_VERSION},
                   {"harness_hash", fingerprint_text(read_file("/proc/self/exe"))},
                   {"cpu", Host{}.cpu_model()},
                   {"host", host_name.data()}};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text{*entry};
    const std::string name{text.substr(0, text.find('='))};
    if (is_telling(name) && !variable(name.c_str()).empty()) facts[name] = variable(name.c_str());
  }
  return facts;
}

}  // namespace ksweep
