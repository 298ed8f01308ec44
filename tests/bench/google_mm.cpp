// An independent timing of the call that `ksweep run matmul -a m=64 -a k=64 -a n=64` times.

#include <ATen/Parallel.h>
#include <ATen/ops/randn.h>
#include <benchmark/benchmark.h>

namespace {

void mm(benchmark::State& state) {
  at::set_num_threads(1);
  const at::Tensor a = at::randn({64, 64});
  const at::Tensor b = at::randn({64, 64});
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(a.mm(b));
}

BENCHMARK(mm)->Unit(benchmark::kMicrosecond)->MinTime(0.02)->Repetitions(11);

}  // namespace

BENCHMARK_MAIN();
