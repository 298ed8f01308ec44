# What the supervisor uses. It needs neither PyTorch nor the CUDA Toolkit.
ksweep_library(ksweep_monitoring
  SOURCES nsight/commands.cpp nsight/counters.cpp nsight/metrics.cpp nvml/nvml.cpp
  PRIVATE ksweep::csv ${CMAKE_DL_LIBS})

if(KSWEEP_HAS_CUDA)
  ksweep_library(ksweep_profiling
    SOURCES cupti/records.cpp cupti/tracer.cpp cupti/version.cpp nvtx/range.cpp
    PRIVATE CUDA::toolkit "${KSWEEP_CUPTI_LIBRARY}" ${CMAKE_DL_LIBS})
  target_include_directories(ksweep_profiling SYSTEM PUBLIC "${KSWEEP_CUPTI_INCLUDE_DIR}")
else()
  ksweep_library(ksweep_profiling SOURCES no_cuda.cpp)
endif()
ksweep_library(ksweep_operator_tracer SOURCES aten/tracer.cpp PRIVATE ksweep::torch)
