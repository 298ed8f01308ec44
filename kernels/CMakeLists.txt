ksweep_library(ksweep_kernels
  SOURCES householder/householder.cpp householder/reference.cpp householder/wy.cpp
  PUBLIC ksweep::torch)
if(KSWEEP_HAS_CUDA)
  # These see pointers, sizes and a stream, and no header of PyTorch.
  add_library(ksweep_cuda_kernels STATIC spin/spin.cu)
  target_include_directories(ksweep_cuda_kernels PRIVATE "${PROJECT_SOURCE_DIR}")
  target_sources(ksweep_kernels PRIVATE spin/spin_cuda.cpp)
  target_link_libraries(ksweep_kernels PRIVATE ksweep_cuda_kernels ksweep::torch_cuda)
else()
  target_sources(ksweep_kernels PRIVATE no_cuda.cpp)
endif()
