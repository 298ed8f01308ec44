#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <atomic>

#include "kernels/householder/cpu/kernels.h"
#include "kernels/householder/cpu/thresholds.h"
#include "kernels/householder/devices.h"

namespace ksweep::kernels {
namespace {

/// PyTorch aligns to as little as 16 bytes, but to 64 wherever vectors are wider.
c10::DataPtr allocate(Index bytes) { return c10::GetCPUAllocator()->allocate(bytes); }

/// How many matrices are about 20 us of work, which is worth waking a thread for.
template <typename T>
Index grain_of(const Problem<T>& problem) {
  return 200'000 / (problem.d * problem.r * (problem.r + 8));
}

template <typename T, int bytes>
void run_reflections(const Problem<T>& problem, Direction direction, cpu::Lanes lanes) {
  using Kernel = cpu::ReflectionKernel<T, bytes>;
  const Index group = lanes == cpu::Lanes::rows ? 1 : bytes / sizeof(T);
  const Index grain = std::max<Index>(1, grain_of(problem) / group);
  at::parallel_for(0, (problem.b + group - 1) / group, grain, [&](Index first, Index last) {
    const c10::DataPtr scratch = allocate(Kernel::scratch_bytes(problem, direction, lanes));
    Kernel::run(problem, direction, lanes, first * group, std::min(last * group, problem.b),
                scratch.get());
  });
}

/// The matrices from `first` up to `last`, one after another, each by so many threads.
template <typename T, int bytes>
void run_panels(const Problem<T>& problem, Direction direction, Index first, Index last,
                Index threads) {
  using Kernel = cpu::PanelKernel<T, bytes>;
  const Index of_matrix = Kernel::matrix_bytes(problem, direction);
  const Index of_thread = Kernel::thread_bytes(problem);
  const Index tasks = Kernel::tasks(problem);
  const c10::DataPtr scratch = allocate(of_matrix + (threads * of_thread));
  char* const start = static_cast<char*>(scratch.get());
  for (Index matrix = first; matrix < last; ++matrix) {
    for (int step = 0; step < Kernel::steps(direction); ++step) {
      std::atomic<Index> next{0};
      const auto work = [&](Index thread, Index /*last*/) {
        for (Index task = next++; task < tasks; task = next++) {
          Kernel::run(problem, direction, matrix, step, task,
                      {start, start + of_matrix + (thread * of_thread)});
        }
      };
      threads > 1 ? at::parallel_for(0, threads, 1, work) : work(0, 1);
    }
  }
}

template <typename T, int bytes>
void run_with(const Problem<T>& problem, Direction direction, Index path) {
  if (path != columns_path) {
    run_reflections<T, bytes>(problem, direction,
                              path == rows_path ? cpu::Lanes::rows : cpu::Lanes::matrices);
    return;
  }
  // Threads take whole matrices while there is one for each, and share the rest if those are large.
  const Index threads = at::get_num_threads();
  const Index sharing = std::min(threads, cpu::PanelKernel<T, bytes>::tasks(problem));
  const Index rest = problem.b % threads;
  const bool shares = problem.d * problem.r * problem.r >= 1'000'000 && rest < sharing;
  const Index whole = shares ? problem.b - rest : problem.b;
  at::parallel_for(0, whole, std::max<Index>(1, grain_of(problem)), [&](Index first, Index last) {
    run_panels<T, bytes>(problem, direction, first, last, 1);
  });
  if (whole < problem.b) run_panels<T, bytes>(problem, direction, whole, problem.b, sharing);
}

}  // namespace

Index choose_cpu_kernel(const Shape& shape, int vector_bytes) {
  const auto scaled = [&](Index size) {
    return in_eight_lanes(size, shape.element_bytes, vector_bytes);
  };
  const std::string_view path =
      tuned::thresholds::choose({.b = scaled(shape.b), .d = scaled(shape.d), .r = scaled(shape.r)})
          .path;
  if (path == "matrices") return matrices_path;
  return path == "rows" ? rows_path : columns_path;
}

template <typename T>
void run_on_cpu(const Problem<T>& problem, Direction direction, Index path) {
  with_vector_bytes<KSWEEP_X86_VECTORS>(
      [&]<int bytes>() { run_with<T, bytes>(problem, direction, path); });
}

template void run_on_cpu(const Problem<float>&, Direction, Index);
template void run_on_cpu(const Problem<double>&, Direction, Index);

}  // namespace ksweep::kernels
