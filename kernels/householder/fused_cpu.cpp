#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>

#include "kernels/householder/fused.h"

namespace ksweep::kernels::fused {
namespace {

template <typename T, int bytes>
void run_with(const Problem<T>& problem, Direction direction) {
  using Kernels = cpu::Kernels<T, bytes>;
  const cpu::Lanes lanes = choose_lanes({problem.b, problem.d, problem.r, sizeof(T)}, bytes);
  const std::int64_t group =
      lanes == cpu::Lanes::rows ? 1 : bytes / static_cast<std::int64_t>(sizeof(T));
  // A thread is worth waking for about 20 us of work.
  const std::int64_t grain =
      std::max<std::int64_t>(1, 100'000 / (group * problem.d * problem.r * (problem.r + 8)));
  at::parallel_for(
      0, (problem.b + group - 1) / group, grain, [&](std::int64_t first, std::int64_t last) {
        // PyTorch aligns to as little as 16 bytes, but to 64 wherever vectors are wider.
        const c10::DataPtr scratch =
            c10::GetCPUAllocator()->allocate(Kernels::scratch_vectors(problem, lanes) * bytes);
        Kernels::run(problem, direction, lanes, first * group, std::min(last * group, problem.b),
                     scratch.get());
      });
}

}  // namespace

int vector_bytes() {
  static const std::string capability = at::get_cpu_capability();
  static const int bytes = capability == "AVX512" ? 64 : (capability == "AVX2" ? 32 : 16);
  return bytes;
}

cpu::Lanes choose_lanes(const Shape& shape, int vector_bytes) {
  const std::int64_t width = vector_bytes / shape.element_bytes;
  // Across matrices no dot product is ever summed across lanes, which is what short columns spend
  // their time on. Long ones would push several matrices at once out of the cache.
  return 2 * shape.b > width && shape.d <= 8 * width ? cpu::Lanes::matrices : cpu::Lanes::rows;
}

template <typename T>
void run_on_cpu(const Problem<T>& problem, Direction direction) {
  if constexpr (KSWEEP_X86_VECTORS) {
    if (vector_bytes() == 64) return run_with<T, 64>(problem, direction);
    if (vector_bytes() == 32) return run_with<T, 32>(problem, direction);
  }
  run_with<T, 16>(problem, direction);
}

template void run_on_cpu(const Problem<float>&, Direction);
template void run_on_cpu(const Problem<double>&, Direction);

}  // namespace ksweep::kernels::fused
