# What the supervisor uses. It needs neither PyTorch nor the CUDA Toolkit.
if(KSWEEP_SUPERVISOR)
  ksweep_library(ksweep_monitoring
    SOURCES nsight/commands.cpp nsight/counters.cpp nsight/metrics.cpp nvml/nvml.cpp
    PRIVATE ksweep::csv ${CMAKE_DL_LIBS})
endif()
if(NOT KSWEEP_WORKER)
  return()
endif()

if(KSWEEP_HAS_CUDA)
  ksweep_library(ksweep_profiling
    SOURCES cupti/records.cpp cupti/tracer.cpp cupti/version.cpp nvtx/range.cpp
    PUBLIC ksweep::cuda_headers PRIVATE "${KSWEEP_CUPTI_LIBRARY}" ${CMAKE_DL_LIBS})
else()
  ksweep_library(ksweep_profiling SOURCES no_cuda.cpp)
endif()
ksweep_library(ksweep_operator_tracer SOURCES aten/tracer.cpp PRIVATE ksweep::torch)
