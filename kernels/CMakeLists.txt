# A library of its own: it needs PyTorch, and nothing of the harness.

# The CPU kernels see no header of PyTorch either. Only these files get wider instructions.
ksweep_library(ksweep_cpu_kernels SOURCES householder/cpu/portable.cpp matrix_exp/cpu/portable.cpp)
target_compile_options(ksweep_cpu_kernels PRIVATE -O3 -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(folder householder/cpu matrix_exp/cpu)
    target_sources(ksweep_cpu_kernels PRIVATE ${folder}/avx2.cpp ${folder}/avx512.cpp)
    set_property(SOURCE ${folder}/avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
    set_property(SOURCE ${folder}/avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512f -mavx512dq -mfma)
  endforeach()
  target_compile_definitions(ksweep_cpu_kernels PUBLIC KSWEEP_X86_VECTORS=true)
else()
  target_compile_definitions(ksweep_cpu_kernels PUBLIC KSWEEP_X86_VECTORS=false)
endif()

ksweep_library(ksweep_kernels
  SOURCES householder/cuda/paths.cpp householder/householder.cpp householder/on_cpu.cpp
          householder/paths.cpp householder/reference.cpp householder/wy.cpp machine.cpp
          matrix_exp/by_blas.cpp matrix_exp/matrix_exp.cpp matrix_exp/on_cpu.cpp matrix_exp/paths.cpp
  PUBLIC ksweep::torch PRIVATE ksweep_cpu_kernels)
# at::parallel_for is a template, and runs on one thread unless it is compiled with OpenMP. The
# runtime is the one that libtorch has loaded.
find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  separate_arguments(openmp UNIX_COMMAND "${OpenMP_CXX_FLAGS}")
  set_property(SOURCE householder/on_cpu.cpp matrix_exp/on_cpu.cpp PROPERTY COMPILE_OPTIONS ${openmp})
  target_link_libraries(ksweep_kernels PRIVATE ${openmp})
else()
  message(WARNING "This compiler has no OpenMP, so the fused CPU kernels will use one thread.")
endif()

if(KSWEEP_HAS_CUDA)
  # These see pointers, sizes and a stream. ptxas warns if a register spills.
  add_library(ksweep_cuda_kernels STATIC householder/cuda/launch.cu matrix_exp/cuda/launch.cu
    spin/spin.cu)
  target_include_directories(ksweep_cuda_kernels PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(ksweep_cuda_kernels PRIVATE -lineinfo -Xptxas=-warn-spills,-warn-lmem-usage)
  target_sources(ksweep_kernels PRIVATE householder/on_gpu.cpp matrix_exp/on_gpu.cpp spin/spin_cuda.cpp)
  target_link_libraries(ksweep_kernels PRIVATE ksweep_cuda_kernels ksweep::torch_cuda)
else()
  target_sources(ksweep_kernels PRIVATE no_cuda.cpp)
endif()

# For torch.ops.load_library. The built-in scenarios have their own copy, which their hash covers.
file(CONFIGURE OUTPUT operators.cpp CONTENT "")
ksweep_module(ksweep_operators "${KSWEEP_LIB_DIR}" SOURCES "${CMAKE_CURRENT_BINARY_DIR}/operators.cpp"
  PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,ksweep_kernels>")
