#include <c10/core/CPUAllocator.h>
#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "harness/core/descriptor.h"
#include "harness/core/host.h"
#include "harness/device/backend.h"
#include "harness/device/cpu/cpu_device.h"

namespace ksweep {
namespace {

/// PyTorch's CPU allocator keeps no statistics. This one stands in front of it, but only while a
/// case is prepared and first called, so that samples are taken with the real one.
class CountingAllocator final : public c10::Allocator {
 public:
  /// A deleter is a plain function, so there can only be one. Tensors may outlive any destructor.
  static CountingAllocator& instance() {
    static auto* const allocator = new CountingAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* const data = real_->raw_allocate(bytes);
    c10::DataPtr owner{data, data, &free, c10::Device{c10::kCPU}};
    const std::scoped_lock lock{mutex_};
    std::int64_t& size = sizes_[data];
    live_ += static_cast<std::int64_t>(bytes) - std::exchange(size, bytes);
    peak_ = std::max(peak_, live_);
    return owner;
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &free; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  void install() {
    const std::scoped_lock lock{mutex_};
    sizes_.clear();
    live_ = peak_ = 0;
    c10::SetCPUAllocator(this);
  }
  void reset_peak() {
    const std::scoped_lock lock{mutex_};
    peak_ = live_;
  }
  std::int64_t uninstall() {
    const std::scoped_lock lock{mutex_};
    c10::SetCPUAllocator(real_);
    return peak_;
  }

 private:
  static void free(void* data) {
    CountingAllocator& self = instance();
    {
      const std::scoped_lock lock{self.mutex_};
      if (auto entry = self.sizes_.extract(data)) self.live_ -= entry.mapped();
    }
    self.real_->raw_deallocate(data);
  }

  c10::Allocator* real_ = c10::GetCPUAllocator();
  std::mutex mutex_;
  std::unordered_map<void*, std::int64_t> sizes_;
  std::int64_t live_ = 0;
  std::int64_t peak_ = 0;
};

class CpuMemory final : public TensorMemory {
 public:
  // RLIMIT_AS would also count libtorch's code and each thread's untouched arena.
  std::int64_t held() override { return Host{}.data_bytes(); }

  std::int64_t limit(std::int64_t bytes) override {
    rlimit cap{};
    ::getrlimit(RLIMIT_DATA, &cap);
    cap.rlim_cur = std::min(cap.rlim_cur, static_cast<rlim_t>(bytes));
    if (::setrlimit(RLIMIT_DATA, &cap) != 0)
      throw std::runtime_error("cannot cap memory: " + last_error());
    return static_cast<std::int64_t>(cap.rlim_cur);
  }

  void start_counting() override { CountingAllocator::instance().install(); }
  void reset_peak() override { CountingAllocator::instance().reset_peak(); }
  std::int64_t stop_counting() override { return CountingAllocator::instance().uninstall(); }
  std::optional<std::int64_t> release() override {
    stop_counting();
    return std::nullopt;
  }
};

}  // namespace

Backend open_cpu(std::int64_t cache_bytes) {
  // glibc raises these thresholds as a process frees large blocks, so a case would be faster after
  // a large one than before it. This starts them where a long-running program leaves them.
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 64 << 20);
  return {.device = std::make_unique<CpuDevice>(cache_bytes),
          .memory = std::make_unique<CpuMemory>()};
}

}  // namespace ksweep
