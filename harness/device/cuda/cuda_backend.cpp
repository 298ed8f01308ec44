#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

#include <algorithm>
#include <map>
#include <utility>

#include "harness/device/backend.h"
#include "harness/device/cuda/cuda_device.h"

namespace ksweep {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

/// Needs a tensor to have been made on the device. Memory from cudaMalloc itself escapes it.
class CudaMemory final : public TensorMemory {
 public:
  CudaMemory(c10::DeviceIndex index, std::int64_t total_bytes)
      : index_(index), total_bytes_(total_bytes) {}

  std::int64_t held() override {
    allocator::emptyCache();
    return allocator::getDeviceStats(index_).reserved_bytes[0].current;
  }

  std::int64_t limit(std::int64_t bytes) override {
    const std::int64_t cap = std::min(bytes, total_bytes_);
    allocator::setMemoryFraction(static_cast<double>(cap) / static_cast<double>(total_bytes_),
                                 index_);
    return cap;
  }

  void start_counting() override {
    const auto stats = allocator::getDeviceStats(index_);
    baseline_ = stats.allocated_bytes[0].current;
    refusals_ = stats.num_ooms;
  }
  void reset_peak() override { allocator::resetPeakStats(index_); }
  std::int64_t stop_counting() override { return std::max<std::int64_t>(0, peak() - baseline_); }
  [[nodiscard]] bool has_refused() const override {
    return allocator::getDeviceStats(index_).num_ooms > refusals_;
  }

  void take_inventory() override {
    if (allocator::name() == "native") inventory_ = {peak(), blocks_in_use()};
  }

  std::optional<std::int64_t> release() override {
    allocator::emptyCache();
    if (!inventory_) return std::nullopt;
    auto [bytes, blocks] = *std::exchange(inventory_, std::nullopt);
    for (const auto& [address, size] : blocks_in_use()) bytes -= blocks[address] == size ? size : 0;
    return bytes;
  }

 private:
  using Blocks = std::map<std::size_t, std::int64_t>;  ///< Sizes by address.

  [[nodiscard]] std::int64_t peak() const {
    return allocator::getDeviceStats(index_).allocated_bytes[0].peak;
  }

  [[nodiscard]] Blocks blocks_in_use() const {
    Blocks found;
    for (const auto& segment : allocator::snapshot().segments) {
      std::size_t address = segment.address;
      for (const auto& block : segment.blocks) {
        if (block.allocated && segment.device == index_)
          found[address] = static_cast<std::int64_t>(block.size);
        address += block.size;
      }
    }
    return found;
  }

  c10::DeviceIndex index_;
  std::int64_t total_bytes_;
  std::int64_t baseline_ = 0;
  std::int64_t refusals_ = 0;
  std::optional<std::pair<std::int64_t, Blocks>> inventory_;
};

/// If this throws, the stream is left capturing, and the worker must be replaced.
Loop capture(const Loop& loop, std::int64_t calls) {
  allocator::emptyCache();  // A graph has a pool of its own, and cannot free any once it has begun.
  // Destroying a graph in the middle of its capture can end the process, so a failure leaks it.
  auto* const draft = new at::cuda::CUDAGraph;
  draft->capture_begin();
  loop(calls);
  draft->capture_end();
  const std::shared_ptr<at::cuda::CUDAGraph> graph{draft};
  graph->replay();  // The first launch uploads it.
  return [graph](std::int64_t /*calls*/) { graph->replay(); };
}

std::int64_t count_contexts() {
  std::int64_t count = 0;
  for (c10::DeviceIndex i = 0; i < c10::cuda::device_count(); ++i)
    count += c10::cuda::hasPrimaryContext(i) ? 1 : 0;
  return count;
}

}  // namespace

protocol::Gpus survey_cuda() {
  protocol::Gpus survey = count_gpus();
  if (survey.usable > 0 && !at::hasCUDA()) {
    return {.obstacle = "PyTorch cannot use it. Check torch.cuda.is_available(), then rebuild"};
  }
  return survey;
}

Backend open_cuda(int index, bool graphs) {
  const auto device_index = static_cast<c10::DeviceIndex>(index);
  auto device = std::make_unique<CudaDevice>(
      index, [device_index] { return c10::cuda::getCurrentCUDAStream(device_index).stream(); });
  c10::cuda::set_device(device_index);
  // For all work and not only for capture, since backward runs on the stream of its forward. Unlike
  // PyTorch's own streams it is a blocking one: a kernel on stream 0 then stays in order with it,
  // and makes a capture fail that would otherwise leave it out.
  if (graphs) {
    cudaStream_t stream = nullptr;
    C10_CUDA_CHECK(cudaStreamCreate(&stream));
    c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromExternal(stream, device_index));
  }
  auto memory = std::make_unique<CudaMemory>(device_index, device->total_bytes());
  return {.device = std::move(device),
          .memory = std::move(memory),
          .capture = capture,
          .count_contexts = count_contexts};
}

}  // namespace ksweep
