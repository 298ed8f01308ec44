# Finds the libtorch of a Python's PyTorch, and the CUDA Toolkit that goes with it.
# Defines ksweep::torch and KSWEEP_HAS_CUDA, and with CUDA, ksweep::torch_cuda.
#
# TorchConfig.cmake is not used: it demands a toolkit for a CUDA wheel, ignores
# CMAKE_CUDA_ARCHITECTURES, and without a GPU picks architectures that nvcc 13 rejects.

if(SKBUILD)
  set(KSWEEP_PYTHON "${Python_EXECUTABLE}")
endif()
find_program(KSWEEP_PYTHON NAMES python3 python HINTS "${PROJECT_SOURCE_DIR}/.venv/bin"
             DOC "The Python whose PyTorch ksweep is built against")
execute_process(COMMAND "${KSWEEP_PYTHON}" "${CMAKE_CURRENT_LIST_DIR}/query_torch.py"
                OUTPUT_VARIABLE torch_facts ERROR_VARIABLE torch_error RESULT_VARIABLE torch_status)
if(NOT torch_status EQUAL 0)
  message(FATAL_ERROR "${KSWEEP_PYTHON} cannot import torch. Run plain `make`, which installs it, "
                      "or name a Python that has it with PYTHON= or -DKSWEEP_PYTHON=. With pip, "
                      "install torch first and pass --no-build-isolation.\n${torch_error}")
endif()
foreach(fact version root cuda cxx11_abi library_dirs)
  string(JSON torch_${fact} GET "${torch_facts}" ${fact})
endforeach()
if(NOT torch_cxx11_abi)
  message(FATAL_ERROR "PyTorch ${torch_version} uses the pre-C++11 ABI, which system libraries "
                      "cannot be linked with. Build against PyTorch 2.7 or later.")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${torch_root}/version.py")

# Through a link, so that the compiler's command, which ccache hashes, is the same in every build.
set(headers "${PROJECT_BINARY_DIR}/torch-include")
file(CREATE_LINK "${torch_root}/include" "${headers}" SYMBOLIC)
add_library(ksweep::torch INTERFACE IMPORTED)
target_include_directories(ksweep::torch INTERFACE "${headers}" "${headers}/torch/csrc/api/include")
target_link_libraries(ksweep::torch INTERFACE
  "${torch_root}/lib/libtorch_cpu.so" "${torch_root}/lib/libc10.so")
# RPATH, unlike RUNPATH, also serves libraries that are loaded by bare name at run time, as
# libtorch_cuda_linalg and libnvperf_host are. The wheel's copies come before the toolkit's.
list(JOIN torch_library_dirs ":" torch_rpath)
if(SKBUILD)
  # A wheel is told at run time where its torch is, by LD_LIBRARY_PATH, which RPATH would override.
  set(CMAKE_BUILD_RPATH ${torch_library_dirs})
else()
  target_link_options(ksweep::torch INTERFACE
    "LINKER:--disable-new-dtags" "LINKER:-rpath,${torch_rpath}")
endif()
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

set(KSWEEP_HAS_CUDA OFF)
if(NOT KSWEEP_CUDA)
  set(cpu_reason "KSWEEP_CUDA is off")
elseif(NOT torch_cuda)
  set(cpu_reason "PyTorch ${torch_version} has no CUDA")
else()
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(CMAKE_CUDA_COMPILER)
    set(KSWEEP_HAS_CUDA ON)
  else()
    unset(CMAKE_CUDA_COMPILER CACHE)
    set(cpu_reason "the CUDA Toolkit's nvcc was not found")
  endif()
endif()

if(KSWEEP_HAS_CUDA)
  include("${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake")
  set(summary "CUDA ${CUDAToolkit_VERSION}, architectures ${CMAKE_CUDA_ARCHITECTURES}")
else()
  set(summary "the CPU only, because ${cpu_reason}")
endif()
string(REPLACE ";" " " summary "ksweep is built with PyTorch ${torch_version} for ${summary}")
message(STATUS "${summary}")
file(WRITE "${KSWEEP_LIB_DIR}/torch.txt" "${torch_version}\n${torch_root}\n")
file(WRITE "${KSWEEP_LIB_DIR}/summary.txt" "${summary}.\n")
