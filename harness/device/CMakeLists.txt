ksweep_library(ksweep_backends SOURCES cpu/cpu_backend.cpp
  PUBLIC ksweep_protocol PRIVATE ksweep::torch)
if(KSWEEP_HAS_CUDA)
  # It links no CUDA runtime itself, so that the tests can supply theirs.
  ksweep_library(ksweep_cuda_device SOURCES cuda/cuda_device.cpp
    PUBLIC ksweep_protocol ksweep::cuda_headers PRIVATE ksweep::fmt)
  target_sources(ksweep_backends PRIVATE cuda/cuda_backend.cpp)
  target_link_libraries(ksweep_backends
    PRIVATE ksweep_cuda_device ksweep_cuda_kernels ksweep::torch_cuda)
else()
  target_sources(ksweep_backends PRIVATE no_cuda.cpp)
endif()
