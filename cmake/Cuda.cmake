# Enables CUDA for the GPUs of this machine, and defines ksweep::torch_cuda.

include("${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake")
set(CMAKE_CUDA_ARCHITECTURES "${gpu_architectures}" CACHE STRING "GPU architectures to build for")
if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT CMAKE_CXX_COMPILER_ARG1)
  set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
endif()
# nvcc looks in lib64 for what CMake's test program links, and NVIDIA's wheels have it in lib.
cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
set(ENV{LIBRARY_PATH} "$ENV{LIBRARY_PATH}:${nvcc_folder}/../lib")
set(CMAKE_CUDA_STANDARD 17)
# One runtime in the process: a static copy would keep its errors apart from PyTorch's.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)

string(REGEX MATCH "^[0-9]+" cuda_major "${torch_cuda}")
if(NOT CMAKE_CUDA_COMPILER_VERSION MATCHES "^${cuda_major}[.]")
  message(FATAL_ERROR
    "PyTorch ${torch_version} needs CUDA ${cuda_major}, but ${CMAKE_CUDA_COMPILER} is "
    "${CMAKE_CUDA_COMPILER_VERSION}. Remove the build directory, and build again.")
endif()

# FindCUDAToolkit is not used: it knows nothing of NVIDIA's wheels, which hold what nvcc alone lacks.
set(cuda_includes ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
list(TRANSFORM torch_library_dirs APPEND /../include OUTPUT_VARIABLE wheels)
set(toolkit "${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}")
foreach(header cupti_version.h nvtx3/nvToolsExt.h cublas_v2.h cusparse.h cusolverDn.h)
  string(MAKE_C_IDENTIFIER "KSWEEP_${header}_DIR" variable)
  find_path(${variable} ${header} HINTS ${cuda_includes} "${toolkit}/extras/CUPTI/include" ${wheels})
  if(NOT ${variable})
    message(FATAL_ERROR "${header} is neither beside ${CMAKE_CUDA_COMPILER} nor beside PyTorch. "
                        "Install the whole CUDA ${cuda_major} Toolkit, and set CUDA_HOME to it.")
  endif()
  list(APPEND cuda_includes "${${variable}}")
endforeach()
list(REMOVE_DUPLICATES cuda_includes)
add_library(ksweep::cuda_headers INTERFACE IMPORTED)
target_include_directories(ksweep::cuda_headers INTERFACE ${cuda_includes})

# PyTorch's own copies if it has them, since a process loads only one of each.
foreach(library cudart cupti)
  string(TOUPPER ${library} name)
  find_library(KSWEEP_${name}_LIBRARY NAMES "lib${library}.so.${cuda_major}" ${library} NAMES_PER_DIR
               REQUIRED HINTS ${torch_library_dirs} ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES}
                              "${toolkit}/extras/CUPTI/lib64")
endforeach()

# CUDA support registers itself when libtorch_cuda loads, so the linker must not drop it.
add_library(ksweep::torch_cuda INTERFACE IMPORTED)
target_link_libraries(ksweep::torch_cuda INTERFACE
  "-Wl,--push-state,--no-as-needed,\"${torch_root}/lib/libtorch_cuda.so\",--pop-state"
  "${torch_root}/lib/libc10_cuda.so" "${KSWEEP_CUDART_LIBRARY}" ksweep::torch ksweep::cuda_headers)
