# Enables CUDA for the GPUs of this machine, and defines ksweep::torch_cuda.

include("${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake")
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities ERROR_QUIET)
  ksweep_cuda_architectures(architectures "${capabilities}")
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures to build for")
endif()
set(CMAKE_CUDA_STANDARD 17)
# One runtime in the process: a static copy would keep its errors apart from PyTorch's.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

string(REGEX MATCH "^[0-9]+" torch_cuda_major "${torch_cuda}")
if(NOT CUDAToolkit_VERSION_MAJOR EQUAL torch_cuda_major)
  message(FATAL_ERROR
    "PyTorch ${torch_version} needs CUDA ${torch_cuda_major}, but ${CMAKE_CUDA_COMPILER} is "
    "${CUDAToolkit_VERSION}. Remove the build directory, then set CUDA_HOME to a matching toolkit, "
    "or pass PYTHON= with a matching PyTorch, or CMAKE_FLAGS=-DKSWEEP_CUDA=OFF for the CPU only.")
endif()

find_path(KSWEEP_CUPTI_INCLUDE_DIR cupti_version.h REQUIRED
          HINTS ${CUDAToolkit_INCLUDE_DIRS} "${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include"
                "${torch_root}/../nvidia/cu${torch_cuda_major}/include"
                "${torch_root}/../nvidia/cuda_cupti/include")
# PyTorch's own copies if it has them, since a process loads only one of each.
find_library(KSWEEP_CUDART_LIBRARY NAMES "libcudart.so.${torch_cuda_major}" cudart NAMES_PER_DIR
             REQUIRED HINTS ${torch_library_dirs} "${CUDAToolkit_LIBRARY_DIR}")
find_library(KSWEEP_CUPTI_LIBRARY NAMES "libcupti.so.${torch_cuda_major}" cupti NAMES_PER_DIR REQUIRED
             HINTS ${torch_library_dirs} "${CUDAToolkit_LIBRARY_DIR}"
                   "${CUDAToolkit_BIN_DIR}/../extras/CUPTI/lib64")

# CUDA support registers itself when libtorch_cuda loads, so the linker must not drop it.
add_library(ksweep::torch_cuda INTERFACE IMPORTED)
target_link_libraries(ksweep::torch_cuda INTERFACE
  "-Wl,--push-state,--no-as-needed,\"${torch_root}/lib/libtorch_cuda.so\",--pop-state"
  "${torch_root}/lib/libc10_cuda.so" "${KSWEEP_CUDART_LIBRARY}" ksweep::torch)
target_include_directories(ksweep::torch_cuda INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
