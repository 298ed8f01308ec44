# None of these needs PyTorch or the CUDA Toolkit.

# What the supervisor uses.
ksweep_library(ksweep_monitoring
  SOURCES nsight/commands.cpp nsight/counters.cpp nsight/metrics.cpp nvml/nvml.cpp
  PRIVATE ksweep::csv ${CMAKE_DL_LIBS})

# What the timing library uses.
ksweep_library(ksweep_profiling SOURCES cupti/records.cpp cupti/tracer.cpp PUBLIC ${CMAKE_DL_LIBS})

# NVTX is all headers. pip fetches them for the build of a wheel, and a checkout has PyTorch's.
list(TRANSFORM torch_library_dirs APPEND /../include OUTPUT_VARIABLE beside_torch)
if(SKBUILD)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
    OUTPUT_VARIABLE from_pip ERROR_QUIET)
endif()
find_path(KSWEEP_NVTX_HEADERS nvtx3/nvToolsExt.h
  HINTS ${from_pip} ${cuda_includes} ${beside_torch} PATH_SUFFIXES cu13/include NO_CACHE)
if(KSWEEP_NVTX_HEADERS)
  target_sources(ksweep_profiling PRIVATE nvtx/range.cpp)
  target_include_directories(ksweep_profiling SYSTEM PRIVATE "${KSWEEP_NVTX_HEADERS}")
else()
  message(STATUS "There will be no NVTX ranges, since nvtx3/nvToolsExt.h was not found")
  target_sources(ksweep_profiling PRIVATE nvtx/no_range.cpp)
endif()
