// Our CUDA kernels, run from their own source on the host.

#include "tests/simulated_gpu/kernels.h"

#include <algorithm>
#include <string_view>
#include <tuple>

#include "tests/simulated_gpu/memory.h"

#undef __device__
#undef __global__
#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
#define __global__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(threads)

// clang-format off
#include "tests/support/host_block.h"
#include "kernels/householder/cuda/team.h"
// clang-format on

namespace ksweep::kernels::cuda {

// NOLINTNEXTLINE(modernize-avoid-c-arrays): as the kernels declare it.
double shared[(227 << 10) / sizeof(double)];

#include "our_kernels.inc"

}  // namespace ksweep::kernels::cuda

namespace ksweep::simulated {
namespace {

using kernels::Direction;
using kernels::Problem;

template <typename T>
T from_device(T argument) {
  if constexpr (std::is_pointer_v<T>) argument = on_host(argument);
  return argument;
}

template <typename T>
Problem<T> from_device(Problem<T> p) {
  for (auto* const read : {&p.vectors, &p.tau, &p.dq}) read->data = on_host(read->data);
  for (auto* const written : {&p.z, &p.q, &p.dvectors, &p.dtau})
    written->data = on_host(written->data);
  return p;
}

/// One thread's run. It copies the arguments, as a launch does.
template <typename... Parameters>
std::function<void()> bind(void (*kernel)(Parameters...), void** arguments) {
  const auto values = [arguments]<std::size_t... place>(std::index_sequence<place...>) {
    return std::tuple{from_device(*static_cast<Parameters*>(arguments[place]))...};
  }(std::index_sequence_for<Parameters...>{});
  return [kernel, values] { std::apply(kernel, values); };
}

/// Without barriers, each thread can run to its end before the next begins.
void run_independent_threads(Work& launch, std::function<void()> thread) {
  launch.effect = [blocks = launch.grid.x, threads = launch.block.x, thread = std::move(thread)] {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) thread();
    }
  };
}

/// Barriers cost the host dearly. A long duration keeps a sample from holding many such calls.
void run_cooperating_threads(Work& launch, std::function<void()> thread) {
  launch.duration = Nanoseconds{100'000} * launch.grid.x;
  launch.effect = [blocks = launch.grid.x, threads = launch.block.x, bytes = launch.bytes,
                   thread = std::move(thread)] {
    for (unsigned block = 0; block < blocks; ++block) {
      // All ones is NaN in either precision, so a read of what was never written shows.
      std::fill_n(reinterpret_cast<unsigned char*>(kernels::cuda::shared), bytes, 0xFF);
      testing::run_block(block, threads, {.reverse = block % 2 == 1}, thread);
    }
  };
}

template <typename T>
std::function<void()> householder(bool forward, void** arguments) {
  using kernels::cuda::fused_householder;
  return bind(forward ? fused_householder<T, Direction::forward>
                      : fused_householder<T, Direction::backward>,
              arguments);
}

}  // namespace

void model_kernel(Work& launch, void** arguments) {
  const auto named = [mangled = std::string_view{launch.name}](std::string_view part) {
    return mangled.find(part) != std::string_view::npos;
  };
  launch.duration += Nanoseconds{launch.grid.x} * launch.grid.y * launch.grid.z * 10;
  if (named("4spinEm")) {
    launch.duration = std::max<Nanoseconds>(*static_cast<std::int64_t*>(arguments[0]), 500);
  } else if (named("11spin_kernelE")) {  // torch.cuda._sleep, which counts cycles at 2 GHz.
    launch.duration = std::max<Nanoseconds>(*static_cast<std::int64_t*>(arguments[0]) / 2, 500);
  } else if (named("5saxpyElfPKf")) {
    run_independent_threads(launch, bind(kernels::cuda::saxpy, arguments));
  } else if (named("17fused_householderI")) {
    const bool forward = named("DirectionE0");
    run_cooperating_threads(launch, named("fused_householderIf")
                                        ? householder<float>(forward, arguments)
                                        : householder<double>(forward, arguments));
  }
}

}  // namespace ksweep::simulated
