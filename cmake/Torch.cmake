# Finds the libtorch of a Python's PyTorch, and the CUDA Toolkit that goes with it.
# Defines ksweep::torch and KSWEEP_HAS_CUDA, and with CUDA, ksweep::torch_cuda.
#
# TorchConfig.cmake is not used: it demands a toolkit for a CUDA wheel, ignores
# CMAKE_CUDA_ARCHITECTURES, and without a GPU picks architectures that nvcc 13 rejects.

# ksweep/_toolchain.py gathers these. A wheel hands them over.
if(NOT KSWEEP_FACTS)
  find_program(KSWEEP_PYTHON NAMES python3 python HINTS "${PROJECT_SOURCE_DIR}/.venv/bin"
               DOC "The Python whose PyTorch ksweep is built against")
  execute_process(
    COMMAND "${KSWEEP_PYTHON}" -B "${PROJECT_SOURCE_DIR}/harness/python/ksweep_build.py" facts
    OUTPUT_VARIABLE KSWEEP_FACTS ERROR_VARIABLE error RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${error}Plain `make` installs PyTorch, and PYTHON= or -DKSWEEP_PYTHON= "
                        "names a Python that has it.")
  endif()
endif()
foreach(fact torch_version torch_root torch_include torch_cuda torch_library_dirs nvcc
             python_include cpu_reason gpu_architectures without_a_gpu)
  string(JSON ${fact} GET "${KSWEEP_FACTS}" ${fact})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${torch_root}/version.py")

# Through a link, so that the compiler's command, which ccache hashes, is the same in every build.
set(headers "${PROJECT_BINARY_DIR}/torch-include")
file(CREATE_LINK "${torch_include}" "${headers}" SYMBOLIC)
add_library(ksweep::torch INTERFACE IMPORTED)
target_include_directories(ksweep::torch INTERFACE "${headers}" "${headers}/torch/csrc/api/include")
target_link_libraries(ksweep::torch INTERFACE
  "${torch_root}/lib/libtorch_cpu.so" "${torch_root}/lib/libc10.so")
# conda's libtorch brings a newer libstdc++ than the compiler's, which the linker does not see.
target_link_options(ksweep::torch INTERFACE "LINKER:--allow-shlib-undefined")
list(JOIN torch_library_dirs ":" torch_rpath)
# For the tests' programs. RPATH, unlike RUNPATH, also serves libraries that are loaded by bare name
# at run time. Our libraries need neither, since the worker has loaded PyTorch before them.
if(KSWEEP_SUPERVISOR)
  target_link_options(ksweep::torch INTERFACE
    "LINKER:--disable-new-dtags" "LINKER:-rpath,${torch_rpath}")
endif()
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

set(KSWEEP_HAS_CUDA OFF)
if(NOT KSWEEP_CUDA)
  set(cpu_reason "KSWEEP_CUDA is off")
elseif(torch_cuda AND (nvcc OR CMAKE_CUDA_COMPILER))
  set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "nvcc")
  set(KSWEEP_HAS_CUDA ON)
endif()

if(KSWEEP_HAS_CUDA)
  include("${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake")
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " names)
  set(summary "CUDA ${CMAKE_CUDA_COMPILER_VERSION}, architectures ${names}")
else()
  set(summary "the CPU only, because ${cpu_reason}")
endif()
set(summary "ksweep is built with PyTorch ${torch_version} for ${summary}")
message(STATUS "${summary}")
file(WRITE "${KSWEEP_LIB_DIR}/torch.txt" "${torch_version}\n${torch_root}\n")
file(WRITE "${KSWEEP_LIB_DIR}/summary.txt" "${summary}.\n")
