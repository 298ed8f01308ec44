// PyTorch still chooses cuDNN as it would on an H100. What it then calls is simulated here.

#include "tests/simulated_gpu/cudnn.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/ScopeExit.h>

#include "tests/simulated_gpu/gpu.h"

namespace ksweep::simulated {
namespace {

/// While its result lives, convolutions take PyTorch's own CUDA code, which has right values.
auto without_cudnn() {
  const bool before = at::globalContext().userEnabledCuDNN();
  at::globalContext().setUserEnabledCuDNN(false);
  return c10::make_scope_exit([before] { at::globalContext().setUserEnabledCuDNN(before); });
}

/// TF32 keeps 10 of the 23 bits of a float32's fraction.
at::Tensor operand(const at::Tensor& tensor, bool tf32) {
  const char* const override = std::getenv("NVIDIA_TF32_OVERRIDE");
  if (override != nullptr && std::string_view{override} == "0") return tensor;
  if (!tf32 || tensor.scalar_type() != at::kFloat) return tensor;
  return tensor.view(at::kInt).add(1 << 12).bitwise_and(-(1 << 13)).view(at::kFloat);
}

at::Tensor convolve(const at::Tensor& input, const at::Tensor& weight, at::IntArrayRef padding,
                    at::IntArrayRef stride, at::IntArrayRef dilation, std::int64_t groups,
                    bool /*benchmark*/, bool /*deterministic*/, bool allow_tf32) {
  const auto native = without_cudnn();
  return at::convolution(operand(input, allow_tf32), operand(weight, allow_tf32), {}, stride,
                         padding, dilation, /*transposed=*/false, {0}, groups);
}

class WithoutCudnn final : public c10::OperatorKernel {
 public:
  explicit WithoutCudnn(const char* name)
      : cuda_kernel_(c10::Dispatcher::singleton()
                         .findSchemaOrThrow(name, "")
                         .getComputedKernelForDispatchKey(c10::DispatchKey::CUDA)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    const auto native = without_cudnn();
    cuda_kernel_.callBoxed(op, keys, stack);
  }

 private:
  c10::SafeKernelFunction cuda_kernel_;
};

/// One launch that writes nothing. Only the first result, the output, is a real tensor.
void attend(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::Tensor query = torch::jit::pop(*stack, op.schema().arguments().size())[0].toTensor();
  C10_CUDA_CHECK(submit(c10::cuda::getCurrentCUDAStream(), {.name = "cudnn_attention"}));
  stack->emplace_back(at::empty_like(query));
  for (std::size_t i = 1; i < op.schema().returns().size(); ++i) {
    const bool is_tensor = op.schema().returns()[i].type()->kind() == c10::TypeKind::TensorType;
    stack->push_back(is_tensor ? c10::IValue{at::Tensor{}} : c10::IValue{0});
  }
}

}  // namespace

void simulate_cudnn(torch::Library& library) {
  library.impl("cudnn_convolution", convolve);
  library.impl("convolution_backward",
               torch::CppFunction::makeFromBoxedFunctor(
                   std::make_unique<WithoutCudnn>("aten::convolution_backward")));
  library.impl("_scaled_dot_product_cudnn_attention",
               torch::CppFunction::makeFromBoxedFunction<attend>());
}

}  // namespace ksweep::simulated
