#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>

#include "kernels/machine.h"
#include "kernels/matrix_exp/cpu/exponential_thresholds.h"
#include "kernels/matrix_exp/cpu/kernel.h"
#include "kernels/matrix_exp/devices.h"

namespace ksweep::kernels::exponential {
namespace {

/// From this size on, BLAS's threads gain on one matrix.
constexpr Index least_shared_size = 128;

template <typename T, int bytes>
void run_with(const Problem<T>& problem, Path path) {
  using Kernel = CpuKernel<T, bytes>;
  const Index group = path == Path::lanes ? bytes / sizeof(T) : 1;
  // About 20 us of work is worth waking a thread for.
  const Index grain =
      std::max<Index>(1, 50'000 / (group * problem.d * problem.d * (problem.d + 8)));
  at::parallel_for(0, (problem.b + group - 1) / group, grain, [&](Index first, Index last) {
    const c10::DataPtr scratch =
        c10::GetCPUAllocator()->allocate(Kernel::scratch_bytes(problem, path));
    Kernel::run(problem, path, first * group, std::min(last * group, problem.b), scratch.get());
  });
}

}  // namespace

Path choose_cpu_path(Index b, Index d, Index element_bytes) {
  if (d >= least_shared_size && b < at::get_num_threads() && !at::in_parallel_region())
    return Path::blas;
  // A tile reads whole columns of its right factor, so that factor must stay in the cache. Tuning
  // finds the two paths tied from this size on.
  if (d * d * element_bytes > 512 << 10) return Path::blas;
  const Index batch = in_eight_lanes(b, element_bytes, vector_bytes());
  const std::string_view path = tuned::exponential_thresholds::choose({.b = batch, .d = d}).path;
  if (path == "lanes") return Path::lanes;
  return path == "tiles" ? Path::tiles : Path::blas;
}

template <typename T>
void run_on_cpu(const Problem<T>& problem, Path path) {
  with_vector_bytes<KSWEEP_X86_VECTORS>([&]<int bytes>() { run_with<T, bytes>(problem, path); });
}

template void run_on_cpu(const Problem<float>&, Path);
template void run_on_cpu(const Problem<double>&, Path);

}  // namespace ksweep::kernels::exponential
