#include "harness/worker/switches.h"

#include <ATen/Context.h>
#include <c10/core/GradMode.h>
#include <torch/version.h>

namespace ksweep {
namespace {

#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 211

using at::Float32Backend;
using at::Float32Op;
using at::Float32Precision;

bool has_tf32_in(Float32Op operation) {
  return at::globalContext().float32Precision(Float32Backend::CUDA, operation) ==
         Float32Precision::TF32;
}

bool cublas_has_tf32() { return has_tf32_in(Float32Op::MATMUL); }
bool cudnn_has_tf32() { return has_tf32_in(Float32Op::CONV); }
bool rnns_have_tf32() { return has_tf32_in(Float32Op::RNN); }

/// The older setters leave most of the newer interface's precisions as they are.
void clear_precisions() {
  at::Context& context = at::globalContext();
  context.setFloat32Precision(Float32Backend::GENERIC, Float32Op::ALL, Float32Precision::NONE);
  for (const auto backend : {Float32Backend::CUDA, Float32Backend::MKLDNN}) {
    for (const auto operation :
         {Float32Op::ALL, Float32Op::MATMUL, Float32Op::CONV, Float32Op::RNN})
      context.setFloat32Precision(backend, operation, Float32Precision::NONE);
  }
}

#else

/// The older getters throw once the newer interface has contradicted them.
bool is_allowed(const std::function<bool()>& get) {
  try {
    return get();
  } catch (const c10::Error&) {
    return true;
  }
}

bool cublas_has_tf32() {
  return is_allowed([] { return at::globalContext().allowTF32CuBLAS(); });
}
bool cudnn_has_tf32() {
  return is_allowed([] { return at::globalContext().allowTF32CuDNN(); });
}
bool rnns_have_tf32() { return cudnn_has_tf32(); }
void clear_precisions() {}

#endif

}  // namespace

SwitchDefaults::SwitchDefaults()
    : mkldnn_(at::globalContext().userEnabledMkldnn()),
      cudnn_(at::globalContext().userEnabledCuDNN()),
      tf32_in_cublas_(cublas_has_tf32()),
      tf32_in_cudnn_(cudnn_has_tf32()) {}

void SwitchDefaults::apply(const CaseParams& params) const {
  at::Context& context = at::globalContext();
  context.setUserEnabledMkldnn(params.flag_or("mkldnn", mkldnn_));
  context.setUserEnabledCuDNN(params.flag_or("cudnn", cudnn_));
  context.setFloat32MatmulPrecision("highest");
  clear_precisions();
  if (params.flag_or("tf32", tf32_in_cublas_)) context.setAllowTF32CuBLAS(true);
  context.setAllowTF32CuDNN(params.flag_or("tf32", tf32_in_cudnn_));
  c10::GradMode::set_enabled(true);
}

Switches read_switches(at::Device device) {
  Switches switches;
  if (at::globalContext().deterministicAlgorithms()) switches["deterministic"] = "true";
  if (!device.is_cuda()) return switches;
  switches[matmul_precision] = cublas_has_tf32() ? "tf32" : "float32";
  switches[conv_precision] = cudnn_has_tf32() ? "tf32" : "float32";
  if (rnns_have_tf32() != cudnn_has_tf32())
    switches[rnn_precision] = rnns_have_tf32() ? "tf32" : "float32";
  if (at::globalContext().benchmarkCuDNN()) switches["cudnn_benchmark"] = "true";
  return switches;
}

}  // namespace ksweep
