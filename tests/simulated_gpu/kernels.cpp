// Our CUDA kernels, run from their own source on the host.

#include "tests/simulated_gpu/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>
#include <tuple>
#include <typeinfo>

#include "tests/simulated_gpu/memory.h"

#undef __device__
#undef __global__
#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
#define __global__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)

// clang-format off
#include "tests/support/host_block.h"
#include "kernels/householder/cuda/fused.h"
#include "kernels/matrix_exp/cuda/in_block.h"
#include "kernels/matrix_exp/cuda/in_thread.h"
// clang-format on

#include "kernels/householder/cuda/steps.h"

namespace ksweep::kernels::cuda {

// NOLINTNEXTLINE(modernize-avoid-c-arrays): as the kernels declare it.
double shared[(227 << 10) / sizeof(double)];

#include "our_kernels.inc"

}  // namespace ksweep::kernels::cuda

namespace ksweep::simulated {
namespace {

using kernels::Direction;

/// Whatever word of an argument is an address on the device becomes the host's for those bytes.
template <typename T>
T from_device(T argument) {
  if constexpr (alignof(T) == sizeof(void*)) {
    auto words = std::bit_cast<std::array<void*, sizeof(T) / alignof(T)>>(argument);
    for (void*& word : words) word = on_host(word);
    return std::bit_cast<T>(words);
  }
  return argument;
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

/// Calls `take` for the alternative of `Variant` that the kernel's mangled name holds, if any.
template <typename Variant, typename Take>
void for_arguments_of(std::string_view kernel, const Take& take) {
  [&]<typename... Arguments>(std::type_identity<std::variant<Arguments...>>) {
    const auto is_named = [kernel](std::string_view type) {
      return kernel.find(type.substr(type.find("4cuda") + 5)) != std::string_view::npos;
    };
    ((is_named(typeid(Arguments).name()) ? take.template operator()<Arguments>() : void()), ...);
  }(std::type_identity<Variant>{});
}

template <typename T>
void model_householder(Work& launch, void** arguments, bool forward) {
  using kernels::cuda::fused_householder;
  for_arguments_of<kernels::cuda::Fused<T>>(launch.name, [&]<typename Arguments>() {
    run_cooperating_threads(launch,
                            bind(forward ? fused_householder<Arguments, Direction::forward>
                                         : fused_householder<Arguments, Direction::backward>,
                                 arguments));
  });
  for_arguments_of<kernels::cuda::Step<T>>(launch.name, [&]<typename Arguments>() {
    launch.duration = Nanoseconds{10'000} * launch.grid.x;
    run_independent_threads(launch, bind(kernels::cuda::householder_step<Arguments>, arguments));
  });
}

template <typename T>
void model_exponential(Work& launch, void** arguments) {
  for_arguments_of<kernels::cuda::ExponentialKernel<T>>(launch.name, [&]<typename Arguments>() {
    const auto run = launch.bytes > 0 ? run_cooperating_threads : run_independent_threads;
    launch.duration = Nanoseconds{100'000} * launch.grid.x;
    run(launch, bind(kernels::cuda::fused_exponential<Arguments>, arguments));
  });
}

}  // namespace

void model_kernel(Work& launch, void** arguments) {
  const auto named = [mangled = std::string_view{launch.name}](std::string_view part) {
    return mangled.find(part) != std::string_view::npos;
  };
  launch.duration += Nanoseconds{launch.grid.x} * launch.grid.y * launch.grid.z * 10;
  if (named("4spinEm") || named("ksweep_block")) {
    launch.duration = std::max<Nanoseconds>(*static_cast<std::int64_t*>(arguments[0]), 500);
  } else if (named("11spin_kernelE")) {  // torch.cuda._sleep, which counts cycles at 2 GHz.
    launch.duration = std::max<Nanoseconds>(*static_cast<std::int64_t*>(arguments[0]) / 2, 500);
  } else if (named("5saxpyElfPKf")) {
    run_independent_threads(launch, bind(kernels::cuda::saxpy, arguments));
  } else if (named("17fused_householderI") || named("16householder_stepI")) {
    model_householder<float>(launch, arguments, named("DirectionE0"));
    model_householder<double>(launch, arguments, named("DirectionE0"));
  } else if (named("17fused_exponentialI")) {
    model_exponential<float>(launch, arguments);
    model_exponential<double>(launch, arguments);
  }
}

}  // namespace ksweep::simulated
