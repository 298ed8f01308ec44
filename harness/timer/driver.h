#pragma once

#include <cstddef>
#include <cstdint>

#include "profiling/symbol.h"

// The driver's handles, under the names that cuda.h gives them.
// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace ksweep {

/// The calls of the CUDA driver that the timer makes. Each returns zero or an error's number.
struct Driver {
  template <typename... Parameters>
  using Call = profiling::Symbol<int(Parameters...)>;
  using Context = CUctx_st*;
  using Event = CUevent_st*;
  using Stream = CUstream_st*;

  static constexpr int l2_cache_size = 38;     ///< An attribute of a GPU.
  static constexpr unsigned without_time = 2;  ///< A flag of an event.
  static constexpr unsigned non_blocking = 1;  ///< A flag of a stream.

  /// Null on a machine without a driver.
  void* library = ::dlopen("libcuda.so.1", RTLD_NOW);

  Call<int*> version{library, "cuDriverGetVersion"};
  Call<int, const char**> error_name{library, "cuGetErrorName"};
  Call<int, const char**> error_text{library, "cuGetErrorString"};
  Call<Context*> current_context{library, "cuCtxGetCurrent"};
  Call<int*> current_gpu{library, "cuCtxGetDevice"};
  Call<int*, int, int> attribute{library, "cuDeviceGetAttribute"};
  Call<> synchronize{library, "cuCtxSynchronize"};

  Call<Event*, unsigned> create_event{library, "cuEventCreate"};
  Call<Event, Stream> record{library, "cuEventRecord"};
  Call<Event> query{library, "cuEventQuery"};
  Call<float*, Event, Event> elapsed_ms{library, "cuEventElapsedTime"};
  Call<Stream*, unsigned> create_stream{library, "cuStreamCreate"};
  Call<Stream, Event, unsigned> wait{library, "cuStreamWaitEvent"};
  // These two reach every stream of a context. They came with CUDA 12.5.
  Call<Context, Event> record_all{library, "cuCtxRecordEvent"};
  Call<Context, Event> make_all_wait{library, "cuCtxWaitEvent"};

  Call<std::uint64_t*, std::size_t> allocate{library, "cuMemAlloc_v2"};
  Call<std::uint64_t, unsigned char, std::size_t, Stream> fill{library, "cuMemsetD8Async"};

  Call<CUmod_st**, const void*> load_module{library, "cuModuleLoadData"};
  Call<CUfunc_st**, CUmod_st*, const char*> find_kernel{library, "cuModuleGetFunction"};
  Call<CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
       void**, void**>
      launch{library, "cuLaunchKernel"};

  // These are of the CUDA runtime that PyTorch has loaded, which alone knows of a launch that it
  // refused. They are absent where PyTorch is linked with a static runtime.
  Call<> take_launch_error{nullptr, "cudaGetLastError"};
  profiling::Symbol<const char*(int)> launch_error_name{nullptr, "cudaGetErrorName"};
  profiling::Symbol<const char*(int)> launch_error_text{nullptr, "cudaGetErrorString"};
};

}  // namespace ksweep
