#include "harness/core/out_of_memory.h"

#include <algorithm>
#include <initializer_list>

namespace ksweep {
namespace {

bool contains_any(std::string_view message, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return message.find(phrase) != std::string_view::npos;
  });
}

}  // namespace

bool names_out_of_memory(std::string_view message) {
  return contains_any(message, {
                                   "CUDA out of memory",
                                   "CUDA error: out of memory",
                                   "cudaErrorMemoryAllocation",
                                   "CUDA_ERROR_OUT_OF_MEMORY",
                                   "CUBLAS_STATUS_ALLOC_FAILED",
                                   "CUSOLVER_STATUS_ALLOC_FAILED",
                                   "CUSPARSE_STATUS_ALLOC_FAILED",
                                   "CUDNN_STATUS_ALLOC_FAILED",
                                   "_DEVICE_ALLOCATION_FAILED",
                                   "_HOST_ALLOCATION_FAILED",
                                   "CUFFT_ALLOC_FAILED",
                                   "DefaultCPUAllocator: can't allocate memory",
                                   "DefaultCPUAllocator: not enough memory",
                                   "Storage size calculation overflowed",
                                   "numel: integer multiplication overflow",
                                   "std::bad_alloc",
                                   "std::bad_array_new_length",
                                   "libgomp: Out of memory",
                                   "cannot allocate memory for thread-local data",
                               });
}

bool may_hide_out_of_memory(std::string_view message) {
  return contains_any(message, {"CUSOLVER_STATUS_INTERNAL_ERROR", "CUDNN_STATUS_INTERNAL_ERROR"});
}

}  // namespace ksweep
