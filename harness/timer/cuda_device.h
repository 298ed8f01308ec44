#pragma once

#include <functional>

#include "harness/timer/device.h"
#include "harness/timer/driver.h"

namespace ksweep {

/// The CUDA version that the driver supports, such as "13.0". Empty if there is no driver.
std::string driver_cuda_version();

/// Times work with CUDA events, in the context that is current when it is made. It lasts as long
/// as its process, and so never gives back its few events and its buffer.
class CudaDevice final : public Device {
 public:
  /// `current_stream` is asked at every sample: events bracket only the work of their own stream.
  explicit CudaDevice(std::function<Driver::Stream()> current_stream);

  [[nodiscard]] bool is_gpu() const override { return true; }
  [[nodiscard]] std::string method() const override { return "cuda_events"; }
  [[nodiscard]] Provenance facts() const override;

  Sample time(const Loop& loop, std::int64_t iterations, Nanos hold) override;
  void mark() override;
  void flush_cache() override;
  void synchronize() override;

  /// A stream that can be captured and that, unlike PyTorch's own, takes turns with stream 0.
  [[nodiscard]] Driver::Stream make_blocking_stream() const { return make_stream(0); }

 private:
  void check(int error, const char* doing) const;
  void check_launches() const;
  [[nodiscard]] Driver::Event make_event(unsigned flags) const;
  [[nodiscard]] Driver::Stream make_stream(unsigned flags) const;
  [[nodiscard]] double nanoseconds_between(Driver::Event first, Driver::Event second) const;
  void block(Driver::Stream stream, Nanos duration) const;
  void hold_every_stream(Driver::Stream stream, Nanos hold);
  void join_every_stream(Driver::Stream stream);

  Driver driver_;
  std::function<Driver::Stream()> current_stream_;
  Driver::Context context_ = nullptr;
  CUfunc_st* blocking_kernel_ = nullptr;
  Driver::Event start_ = nullptr;
  Driver::Event stop_ = nullptr;
  Driver::Event idle_ = nullptr;
  Driver::Event link_ = nullptr;  ///< Between the timed stream and all the others.
  bool holds_every_stream_ = false;
  Driver::Stream marks_ = nullptr;
  std::size_t flush_bytes_ = 0;
  std::uint64_t flush_buffer_ = 0;
};

}  // namespace ksweep
