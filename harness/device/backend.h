#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "harness/device/device.h"
#include "harness/protocol/messages.h"

namespace ksweep {

/// The memory that PyTorch's tensors take on a device.
class TensorMemory {
 public:
  virtual ~TensorMemory() = default;

  /// What the process holds now of the memory that `limit` caps.
  virtual std::int64_t held() = 0;
  /// Returns the cap, which may be less.
  virtual std::int64_t limit(std::int64_t bytes) = 0;

  /// Counts the tensors that are made from now on.
  virtual void start_counting() = 0;
  /// Forgets the peaks of tensors that no longer live.
  virtual void reset_peak() = 0;
  /// Returns the peak. Nothing of the count is left to slow later allocations.
  virtual std::int64_t stop_counting() = 0;
  /// Notes the peak, and the blocks that are in use.
  virtual void take_inventory() {}
  /// Whether an allocation has failed since the count began, even if something caught that.
  [[nodiscard]] virtual bool has_refused() const { return false; }
  /// Gives cached memory back, so that the next case starts as this one did. Returns the noted
  /// peak, less the noted blocks that are still in use, such as a library's workspace.
  virtual std::optional<std::int64_t> release() = 0;
};

struct Backend {
  std::unique_ptr<Device> device;
  std::unique_ptr<TensorMemory> memory;
  /// Records so many calls as a graph, which the returned loop replays once. Only on a GPU.
  std::function<Loop(const Loop&, std::int64_t)> capture;
  /// On how many GPUs the process has a context.
  std::int64_t (*count_contexts)() = [] { return std::int64_t{0}; };
};

Backend open_cpu(std::int64_t cache_bytes);

/// CMake links either the real pair or the one for builds without CUDA.
protocol::Gpus survey_cuda();
/// With `graphs`, a stream that can be captured becomes the current one.
Backend open_cuda(int index, bool graphs);

}  // namespace ksweep
