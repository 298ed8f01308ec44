// A plugin whose cases use a GPU in the ways that are hard to time. Each doubles its input.

#include <ATen/cuda/CUDAEvent.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>
#include <ksweep/scenario.h>

#include <map>

#include "kernels/spin/launch.h"

namespace {

using c10::cuda::CUDAStream;
using c10::cuda::getCurrentCUDAStream;
using ksweep::Tensors;

CUDAStream side() {
  static const CUDAStream stream = c10::cuda::getStreamFromPool();
  return stream;
}

void spin(cudaStream_t stream) { C10_CUDA_CHECK(ksweep::kernels::launch_spin(stream, 200'000)); }

void order(const CUDAStream& first, const CUDAStream& then) {
  at::cuda::CUDAEvent event;
  event.record(first);
  event.block(then);
}

void allocate(std::int64_t mebibytes) {
  at::empty({mebibytes << 20}, at::device(at::kCUDA).dtype(at::kByte));
}

void find_no_engine() { TORCH_CHECK(false, "GET was unable to find an engine"); }

const std::map<std::string, std::function<void()>>& modes() {
  static const std::map<std::string, std::function<void()>> known{
      {"current", [] { spin(getCurrentCUDAStream()); }},
      {"stream_0", [] { spin(nullptr); }},
      {"unjoined", [] { spin(side()); }},
      {"joined",
       [] {
         spin(side());
         order(side(), getCurrentCUDAStream());
       }},
      {"forked",
       [] {
         order(getCurrentCUDAStream(), side());
         spin(side());
         order(side(), getCurrentCUDAStream());
       }},
      {"waits",
       [] {
         spin(getCurrentCUDAStream());
         getCurrentCUDAStream().synchronize();
       }},
      {"192_mib", [] { allocate(192); }},
      {"large_reset", [] {}},
      {"refused_launch",
       [] { cudaLaunchKernel(reinterpret_cast<void*>(spin), {0}, {0}, nullptr, 0, nullptr); }},
      {"no_engine", find_no_engine},
      {"no_workspace", [] {
         try {
           allocate(1 << 22);
         } catch (const c10::OutOfMemoryError&) {
           find_no_engine();
         }
       }}};
  return known;
}

ksweep::Workload prepare(const ksweep::Params& params, ksweep::Inputs& inputs) {
  ksweep::Workload workload{.run =
                                [act = modes().at(params.text("mode"))](const Tensors& in) {
                                  at::Tensor doubled = in[0].mul(2);
                                  act();
                                  return doubled;
                                },
                            .inputs = {inputs.normal({64})},
                            .reference =
                                [](const Tensors& in) {
                                  TORCH_CHECK(side().query(),
                                              "the check began before the work had ended");
                                  return in[0].add(in[0]);
                                }};
  if (params.text("mode") == "large_reset") workload.reset = [] { allocate(192); };
  return workload;
}

}  // namespace

KSWEEP_SCENARIOS(ksweep::Scenario{
    .name = "gpu_work", .axes = {{.name = "mode"}}, .prepare = prepare})
