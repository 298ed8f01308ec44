#include "harness/process/launch.h"

#include <unistd.h>

#include <array>

#include "harness/core/checksum.h"
#include "harness/core/console.h"
#include "harness/core/files.h"
#include "harness/core/host.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

/// With `decisive_variables`, the only environment variables that a run stores. Results get shared,
/// so none of these may hold a secret or a path.
constexpr std::array recorded_variables{"CUBLASLT_WORKSPACE_SIZE",
                                        "CUBLAS_WORKSPACE_CONFIG",
                                        "CUDA_DEVICE_MAX_CONNECTIONS",
                                        "CUDA_MODULE_LOADING",
                                        "CUDNN_CONV_WSCAP_DBG",
                                        "DNNL_DEFAULT_FPMATH_MODE",
                                        "DNNL_MAX_CPU_ISA",
                                        "MKL_CBWR",
                                        "MKL_DYNAMIC",
                                        "MKL_ENABLE_INSTRUCTIONS",
                                        "MKL_NUM_THREADS",
                                        "OMP_DYNAMIC",
                                        "OMP_NUM_THREADS",
                                        "OMP_PLACES",
                                        "OMP_PROC_BIND",
                                        "OMP_WAIT_POLICY",
                                        "ONEDNN_DEFAULT_FPMATH_MODE",
                                        "ONEDNN_MAX_CPU_ISA",
                                        "OPENBLAS_NUM_THREADS",
                                        "PYTORCH_ALLOC_CONF",
                                        "PYTORCH_CUDA_ALLOC_CONF",
                                        "PYTORCH_NO_CUDA_MEMORY_CACHING",
                                        "SLURM_ARRAY_JOB_ID",
                                        "TORCHINDUCTOR_COORDINATE_DESCENT_TUNING",
                                        "TORCHINDUCTOR_FREEZING",
                                        "TORCHINDUCTOR_MAX_AUTOTUNE",
                                        "TORCHINDUCTOR_MAX_AUTOTUNE_GEMM",
                                        "TORCH_BLAS_PREFER_CUBLASLT",
                                        "TORCH_CUDA_ARCH_LIST",
                                        "TORCH_CUDNN_SDPA_ENABLED",
                                        "TORCH_CUDNN_V8_API_DISABLED",
                                        "TORCH_LINALG_PREFER_CUSOLVER",
                                        "TRITON_ALWAYS_COMPILE",
                                        "TRITON_DEBUG",
                                        "TRITON_DEFAULT_FP_FUSION",
                                        "TRITON_F32_DEFAULT",
                                        "TRITON_PRINT_AUTOTUNING"};

}  // namespace

WorkerOptions worker_options(const Definition& whole, const Settings& settings,
                             const std::string& environment) {
  const Definition& definition = whole.in(environment);
  const Host host;
  const bool has_no_code =
      definition.code.empty() && definition.statements.empty() && definition.impl_code.empty();
  WorkerOptions options{
      .hello = {.code = definition.code,
                .library = definition.library,
                .scenario = definition.scenario,
                .setup = definition.setup,
                .statements = definition.statements,
                .impls = definition.impl_code,
                .swaps = definition.swaps,
                .runs_users_code = !has_no_code,
                .settings = definition.captured.settings,
                .impls_by_operator = definition.kind() == Definition::Kind::recording,
                .device = settings.device,
                .cache_bytes = host.cache_bytes(),
                .graphs = settings.method == Method::graph,
                .script = definition.script},
      .gpus = {.installed = host.has_nvidia_gpu()},
      .memory_limit_bytes = settings.memory_limit_bytes,
      .impl_errors = definition.impl_errors};
  if (whole.against && environment == base_environment) {
    options.hello.working_tree = whole.against->root;
    options.hello.revision_tree = whole.against->tree;
  }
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
  const auto record = [&facts](const char* name) {
    if (!variable(name).empty()) facts[name] = variable(name);
  };
  std::ranges::for_each(decisive_variables, record);
  std::ranges::for_each(recorded_variables, record);
  return facts;
}

}  // namespace ksweep
