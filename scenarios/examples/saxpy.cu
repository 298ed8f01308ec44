// ksweep run scenarios/examples/saxpy.cu -o runs/saxpy

#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAStream.h>
#include <ksweep/scenario.h>

#include <cstdint>

namespace {

__global__ void saxpy(std::int64_t n, float a, const float* x, const float* y, float* out) {
  const std::int64_t i = (static_cast<std::int64_t>(blockIdx.x) * blockDim.x) + threadIdx.x;
  if (i < n) out[i] = (a * x[i]) + y[i];
}

// Tensors only own the memory. The kernel sees pointers, sizes and the current stream.
ksweep::Workload prepare(const ksweep::Params& params, ksweep::Inputs& inputs) {
  if (!params.device().is_cuda()) throw ksweep::Skip{"needs a GPU"};
  const std::int64_t n = params.size("n");
  const auto threads = static_cast<unsigned>(params.size("block"));
  const auto blocks = static_cast<unsigned>((n + threads - 1) / threads);
  const ksweep::Tensors xy{inputs.normal({n}), inputs.normal({n})};
  return {
      .run =
          [=, out = at::empty_like(xy[0])](const ksweep::Tensors& in) {
            saxpy<<<blocks, threads, 0, c10::cuda::getCurrentCUDAStream()>>>(
                n, 2, in[0].data_ptr<float>(), in[1].data_ptr<float>(), out.data_ptr<float>());
            return out;
          },
      .inputs = xy,
      .reference = [](const ksweep::Tensors& in) { return in[1].add(in[0], 2); },
      .flops = 2 * n,
      .bytes = 3 * n * sizeof(float),
  };
}

}  // namespace

KSWEEP_SCENARIOS(ksweep::Scenario{.name = "saxpy",
                                  .summary = "2 x + y, by a plain CUDA kernel",
                                  .axes = {ksweep::size_axis("n", {1 << 16, 1 << 24}),
                                           {.name = "block", .defaults = {128L, 512L}}},
                                  .prepare = prepare})
