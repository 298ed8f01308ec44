#include "harness/worker/start_up.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_householder_product.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <dlfcn.h>
#include <torch/version.h>

#include "harness/core/checksum.h"
#include "harness/core/files.h"
#include "harness/worker/passes.h"
#include "harness/worker/switches.h"
#include "profiling/cupti/version.h"

namespace ksweep {
namespace {

/// BLAS and LAPACK, or cuBLAS and cuSOLVER, on this thread and on autograd's.
void load_libraries(at::Device device) {
  const at::Tensor matrix = at::eye(8, at::device(device)).requires_grad_(true);
  const at::Tensor solved = at::linalg_solve_triangular(matrix, matrix.mm(matrix), /*upper=*/true);
  const at::Tensor product = at::linalg_householder_product(solved, matrix[0].mul(0.5));
  propagate({product}, {matrix}, {matrix.detach()}, /*retain_graph=*/false);
}

/// PyTorch ranks its back ends for attention when it first has to choose one, once in a process.
/// If a case did that, it would seem to have changed a switch itself.
void settle_attention_order(at::Device device) {
  const at::Tensor query = at::empty({1, 1, 8, 8}, at::device(device));
  at::_fused_sdp_choice(query, query, query);
}

std::string torch_directory() {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&at::get_cpu_capability), &library) == 0) return "unknown";
  return std::filesystem::path{library.dli_fname}.lexically_normal().parent_path().parent_path();
}

}  // namespace

Backend open_backend(const protocol::Hello& hello) {
  Backend backend = hello.device == "cpu"
                        ? open_cpu(hello.cache_bytes)
                        : open_cuda(at::Device{hello.device}.index(), hello.graphs);
  at::set_num_threads(1);
  const at::Device device{backend.device->name()};
  if (device.is_cuda()) settle_attention_order(device);
  if (hello.loads_libraries) load_libraries(device);
  backend.device->synchronize();
  return backend;
}

Provenance gather_provenance(const Device& device, const std::string& plugin) {
  Provenance facts = device.facts();
  facts.insert({{"worker", "C++"},
                {"worker_hash", fingerprint_text(read_file("/proc/self/exe"))},
                {"torch", TORCH_VERSION},
                {"torch_path", torch_directory()},
                {"cupti", profiling::cupti_version()},
                {"cpu_capability", at::get_cpu_capability()}});
  facts.merge(read_switches(at::Device{device.name()}));
  if (!plugin.empty()) facts["scenario_hash"] = fingerprint_text(read_file(plugin));
  return facts;
}

}  // namespace ksweep
