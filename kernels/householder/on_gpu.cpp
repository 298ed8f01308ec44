#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>

#include "kernels/full_precision.h"
#include "kernels/householder/cuda/launch.h"
#include "kernels/householder/devices.h"

namespace ksweep::kernels {
namespace {

/// PyTorch's current stream on a device.
template <typename T>
class CurrentStream final : public cuda::Queue<T> {
 public:
  explicit CurrentStream(c10::Device device) : device_(device), guard_(device) {}

  std::shared_ptr<void> allocate_bytes(Index bytes) override {
    const auto owner =
        std::make_shared<at::Tensor>(at::empty({bytes}, at::device(device_).dtype(at::kByte)));
    return {owner, owner->data_ptr()};
  }

  void multiply(const cuda::View<T>& out, const cuda::View<T>& left, const cuda::View<T>& right,
                int keep) override {
    const FullPrecision full_precision;
    tensor_of(out).baddbmm_(tensor_of(left), tensor_of(right), keep);
  }

  void launch(const cuda::Fused<T>& kernel, Direction direction) override {
    C10_CUDA_CHECK(cuda::launch<T>(kernel, direction, c10::cuda::getCurrentCUDAStream()));
  }

  void launch(const cuda::Step<T>& step) override {
    C10_CUDA_CHECK(cuda::launch<T>(step, c10::cuda::getCurrentCUDAStream()));
  }

 private:
  [[nodiscard]] at::Tensor tensor_of(const cuda::View<T>& view) const {
    return at::for_blob(view.at.data, {view.batch, view.rows, view.columns})
        .strides(at::IntArrayRef{view.at.batch_stride, view.at.row_stride, view.at.column_stride})
        .options(at::device(device_).dtype(c10::CppTypeToScalarType<T>::value))
        .target_device(device_)
        .make_tensor();
  }

  c10::Device device_;
  c10::cuda::CUDAGuard guard_;
};

}  // namespace

cuda::Gpu describe_gpu(c10::Device device) {
  const cudaDeviceProp& properties = *at::cuda::getDeviceProperties(device.index());
  return {properties.multiProcessorCount, static_cast<Index>(properties.sharedMemPerBlockOptin),
          static_cast<Index>(properties.sharedMemPerMultiprocessor)};
}

template <typename T>
void run_on_gpu(const Problem<T>& problem, Direction direction, Index path, c10::Device device) {
  CurrentStream<T> queue{device};
  cuda::run(queue, describe_gpu(device), problem, direction, path);
}

template void run_on_gpu(const Problem<float>&, Direction, Index, c10::Device);
template void run_on_gpu(const Problem<double>&, Direction, Index, c10::Device);

}  // namespace ksweep::kernels
