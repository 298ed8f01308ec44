if(KSWEEP_HAS_CUDA)
  ksweep_library(ksweep_profiling SOURCES nvtx/range.cpp cupti/version.cpp
                 PRIVATE CUDA::toolkit "${KSWEEP_CUPTI_LIBRARY}" ${CMAKE_DL_LIBS})
  target_include_directories(ksweep_profiling SYSTEM PRIVATE "${KSWEEP_CUPTI_INCLUDE_DIR}")
else()
  ksweep_library(ksweep_profiling SOURCES no_cuda.cpp)
endif()
