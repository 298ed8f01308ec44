# What builds a user's scenario: the commands of `ksweep run FILE.cpp`, and the package for
# find_package(ksweep).

add_library(ksweep_sdk INTERFACE)
target_include_directories(ksweep_sdk INTERFACE ../core/include include)
target_link_libraries(ksweep_sdk INTERFACE ksweep::torch)

set(includes "${torch_include}" "${torch_include}/torch/csrc/api/include")
set(libraries torch_cpu c10)
if(KSWEEP_HAS_CUDA)
  list(APPEND includes ${cuda_includes})
  list(APPEND libraries torch_cuda c10_cuda)
endif()

# The version is there so that another PyTorch at the same path misses the cache.
set(flags -std=c++20 -O3 -DNDEBUG -shared "-DKSWEEP_TORCH=${torch_version}" "-L${torch_root}/lib")
# The source of an extension may include Python.h.
foreach(directory IN LISTS includes python_include)
  list(APPEND flags -isystem "${directory}")
endforeach()
list(TRANSFORM libraries PREPEND -l OUTPUT_VARIABLE link_flags)

set(cpp_command "${CMAKE_CXX_COMPILER}" ${flags} -fPIC ${link_flags} ${KSWEEP_CUDART_LIBRARY})
if(KSWEEP_HAS_CUDA)
  set(cu_command "${CMAKE_CUDA_COMPILER}" ${flags} -Xcompiler=-fPIC -lineinfo
      --expt-relaxed-constexpr "-ccbin=${CMAKE_CXX_COMPILER}" -cudart=none ${link_flags}
      "-Xlinker=${KSWEEP_CUDART_LIBRARY}")
  set(built_for ${CMAKE_CUDA_ARCHITECTURES})
  if(built_for STREQUAL native AND CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
    set(built_for ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
  endif()
  ksweep_scenario_architectures(architectures "${built_for}")
  # A build that names no model may run on any. These are tried only if nothing else compiles.
  if(built_for STREQUAL without_a_gpu OR built_for MATCHES "^all")
    set(spare_targets sm_90a)
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
      string(APPEND spare_targets "\nsm_100a")
    endif()
  endif()
  foreach(architecture IN LISTS architectures)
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
file(WRITE "${KSWEEP_LIB_DIR}/spare-targets.txt" "${spare_targets}\n")

list(TRANSFORM libraries REPLACE ".+" "${torch_root}/lib/lib\\0.so")
list(APPEND libraries ${KSWEEP_CUDART_LIBRARY})
configure_file(ksweepConfig.cmake.in "${PROJECT_BINARY_DIR}/lib/cmake/ksweep/ksweepConfig.cmake" @ONLY)
