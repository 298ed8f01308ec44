# One library takes the place of the driver, the runtime, cuBLAS, cuSOLVER, CUPTI and NVML. Its
# symbols have no versions, so when it is preloaded they win over the real ones.

set(libraries "${PROJECT_BINARY_DIR}/tests/simulated")
set(generate "${CMAKE_CURRENT_SOURCE_DIR}/generate.py")
set(cuda_sources kernels/householder/cuda/launch.cu kernels/matrix_exp/cuda/launch.cu
    scenarios/examples/saxpy.cu)
list(TRANSFORM cuda_sources PREPEND "${PROJECT_SOURCE_DIR}/")

add_custom_command(OUTPUT libraries.cpp DEPENDS "${generate}" "${torch_root}/version.py" VERBATIM
  COMMAND "${KSWEEP_PYTHON}" "${generate}" libraries libraries.cpp "${torch_root}/lib"
          "${KSWEEP_cusolverDn_h_DIR}")
add_custom_command(OUTPUT our_kernels.inc DEPENDS "${generate}" ${cuda_sources} VERBATIM
  COMMAND "${KSWEEP_PYTHON}" "${generate}" kernels our_kernels.inc ${cuda_sources})
add_custom_target(generated_for_simulation DEPENDS libraries.cpp our_kernels.inc)
set_property(SOURCE libraries.cpp PROPERTY COMPILE_OPTIONS -w)
set_property(SOURCE kernels.cpp PROPERTY COMPILE_OPTIONS -Wno-unknown-pragmas)

add_library(simulated_gpu SHARED
  clock.cpp cupti.cpp devices.cpp driver.cpp gpu.cpp graphs.cpp kernels.cpp launches.cpp machine.cpp
  memory.cpp nvml.cpp settings.cpp streams.cpp ../support/host_block.cpp libraries.cpp)
add_dependencies(simulated_gpu generated_for_simulation)
target_include_directories(simulated_gpu PUBLIC "${PROJECT_SOURCE_DIR}")
target_include_directories(simulated_gpu SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(simulated_gpu PUBLIC ksweep::cuda_headers PRIVATE ksweep_options ${CMAKE_DL_LIBS})
set_target_properties(simulated_gpu PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY "${libraries}")
add_custom_command(TARGET simulated_gpu POST_BUILD VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E create_symlink libcuda.so.1 "${libraries}/libnvidia-ml.so.1")

ksweep_module(simulated_operators "${libraries}" SOURCES cudnn.cpp operators.cpp
  PRIVATE simulated_gpu ksweep::torch_cuda)
set_target_properties(simulated_operators PROPERTIES OUTPUT_NAME operators)
configure_file(simulated-gpu "${PROJECT_BINARY_DIR}/tests/simulated-gpu" COPYONLY)
add_dependencies(tests simulated_operators)
