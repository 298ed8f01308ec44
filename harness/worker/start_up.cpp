#include "harness/worker/start_up.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_householder_product.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <dlfcn.h>
#include <torch/version.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "harness/core/checksum.h"
#include "harness/core/files.h"
#include "harness/core/host.h"
#include "harness/worker/passes.h"
#include "profiling/cupti/version.h"

namespace ksweep {
namespace {

std::optional<int> find_gpu(const std::string& wanted) {
  if (wanted == "cpu") return std::nullopt;  // Without waking the driver.
  GpuPresence presence{.installed = Host{}.has_nvidia_gpu()};
  if (const char* const list = std::getenv("CUDA_VISIBLE_DEVICES")) presence.visible_devices = list;
  return choose_gpu(wanted, survey_cuda(), presence);
}

/// BLAS and LAPACK, or cuBLAS and cuSOLVER, on this thread and on autograd's.
void load_libraries(at::Device device) {
  const at::Tensor matrix = at::eye(8, at::device(device)).requires_grad_(true);
  const at::Tensor solved = at::linalg_solve_triangular(matrix, matrix.mm(matrix), /*upper=*/true);
  const at::Tensor product = at::linalg_householder_product(solved, matrix[0].mul(0.5));
  input_gradients({product}, {matrix}, {matrix.detach()});
}

std::string torch_directory() {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&at::get_cpu_capability), &library) == 0) return "unknown";
  return std::filesystem::path{library.dli_fname}.lexically_normal().parent_path().parent_path();
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

Backend open_backend(const std::string& wanted) {
  const std::optional<int> gpu = find_gpu(wanted);
  Backend backend = gpu ? open_cuda(*gpu) : open_cpu();
  at::set_num_threads(1);
  // float32 means float32, whatever the environment says.
  at::globalContext().setAllowTF32CuBLAS(false);
  at::globalContext().setAllowTF32CuDNN(false);
  load_libraries(at::Device{backend.device->name()});
  backend.device->synchronize();
  return backend;
}

Provenance gather_provenance(const Device& device, const std::string& plugin) {
  Provenance facts = device.facts();
  facts.insert({{"ksweep", KSWEEP_VERSION},
                {"worker_hash", fingerprint_text(read_file("/proc/self/exe"))},
                {"scenario_hash", fingerprint_text(read_file(plugin))},
                {"torch", TORCH_VERSION},
                {"torch_path", torch_directory()},
                {"cupti", profiling::cupti_version()},
                {"device", device.name()},
                {"method", device.method()},
                {"cpu", Host{}.cpu_model()},
                {"cpu_capability", at::get_cpu_capability()},
                {"host", host_name()}});
  return facts;
}

}  // namespace ksweep
