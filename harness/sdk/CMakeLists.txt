# What builds a user's scenario: the headers, the commands of `ksweep run FILE.cpp`, and the package
# for find_package(ksweep).

ksweep_copy(include "*.h" "${PROJECT_BINARY_DIR}/include")
ksweep_copy(../core/include "*.h" "${PROJECT_BINARY_DIR}/include")

set(includes "${torch_root}/include" "${torch_root}/include/torch/csrc/api/include")
set(libraries torch_cpu c10)
if(KSWEEP_HAS_CUDA)
  list(APPEND includes ${CUDAToolkit_INCLUDE_DIRS})
  list(APPEND libraries torch_cuda c10_cuda)
endif()

# The version is there so that another PyTorch at the same path misses the cache.
set(flags -std=c++20 -O3 -DNDEBUG -shared "-DKSWEEP_TORCH=${torch_version}" "-L${torch_root}/lib")
foreach(directory IN LISTS includes)
  list(APPEND flags -isystem "${directory}")
endforeach()
list(TRANSFORM libraries PREPEND -l OUTPUT_VARIABLE link_flags)

set(cpp_command "${CMAKE_CXX_COMPILER}" ${flags} -fPIC ${link_flags} ${KSWEEP_CUDART_LIBRARY})
if(KSWEEP_HAS_CUDA)
  set(cu_command "${CMAKE_CUDA_COMPILER}" ${flags} -Xcompiler=-fPIC -lineinfo
      --expt-relaxed-constexpr "-ccbin=${CMAKE_CXX_COMPILER}" -cudart=none ${link_flags}
      "-Xlinker=${KSWEEP_CUDART_LIBRARY}")
  foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES)
    string(REGEX MATCH "^[0-9]+[a-z]?" number "${architecture}")
    if(NOT number)
      list(APPEND cu_command "-arch=${architecture}")
      continue()
    endif()
    if(NOT architecture MATCHES "-virtual$")
      list(APPEND cu_command "-gencode=arch=compute_${number},code=sm_${number}")
    endif()
    if(NOT architecture MATCHES "-real$")
      list(APPEND cu_command "-gencode=arch=compute_${number},code=compute_${number}")
    endif()
  endforeach()
endif()
foreach(language cpp cu)
  list(JOIN ${language}_command "\n" lines)
  file(WRITE "${KSWEEP_LIB_DIR}/compile-${language}.txt" "${lines}\n")
endforeach()

list(TRANSFORM libraries REPLACE ".+" "${torch_root}/lib/lib\\0.so")
list(APPEND libraries ${KSWEEP_CUDART_LIBRARY})
configure_file(ksweepConfig.cmake.in "${PROJECT_BINARY_DIR}/lib/cmake/ksweep/ksweepConfig.cmake" @ONLY)
