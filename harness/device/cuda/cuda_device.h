#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <type_traits>

#include "harness/device/device.h"
#include "harness/protocol/messages.h"

namespace ksweep {

/// Asks the CUDA runtime how many GPUs it can use.
protocol::Gpus count_gpus();

/// Times work with CUDA events. It knows only CUDA, and nothing of PyTorch.
class CudaDevice final : public Device {
 public:
  /// `current_stream` is asked at every sample: events bracket only the work of their own stream.
  CudaDevice(int index, std::function<cudaStream_t()> current_stream);

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string method() const override { return "cuda_events"; }
  [[nodiscard]] Provenance facts() const override;
  [[nodiscard]] std::int64_t total_bytes() const;

  Sample time(const Loop& loop, std::int64_t iterations, Nanos hold) override;
  void mark() override;
  void flush_cache() override;
  void set_profiling(bool on) override;
  void synchronize() override;
  bool is_healthy() noexcept override;
  std::optional<MemoryLeft> memory_left() noexcept override;

 private:
  struct Destroy {
    // Fails after a device fault, which a checked call reports.
    void operator()(cudaEvent_t event) const noexcept { cudaEventDestroy(event); }
    void operator()(cudaStream_t stream) const noexcept { cudaStreamDestroy(stream); }
    void operator()(void* memory) const noexcept { cudaFree(memory); }
  };
  using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Destroy>;

  /// The driver's calls that reach every stream of a context.
  struct WholeContext {
    CUcontext context = nullptr;
    CUresult (*wait)(CUcontext, CUevent) = nullptr;
    CUresult (*record)(CUcontext, CUevent) = nullptr;
  };

  static Event make_event(unsigned flags);
  /// Empty with a driver from before CUDA 12.5.
  [[nodiscard]] std::optional<WholeContext> find_whole_context() const;
  void hold_every_stream(cudaStream_t stream, Nanos hold);
  void join_every_stream(cudaStream_t stream);

  int index_;
  std::function<cudaStream_t()> current_stream_;
  cudaDeviceProp properties_{};
  Event start_;
  Event stop_;
  Event idle_;
  Event link_;  ///< Between the timed stream and all the others.
  std::optional<WholeContext> whole_;
  std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Destroy> marks_;
  std::unique_ptr<void, Destroy> flush_buffer_;
};

}  // namespace ksweep
