# Each layer links only those that come before it here, and none down to ksweep_cli sees PyTorch or CUDA.

find_package(Threads REQUIRED)

# A library of all the sources in a folder, but for the programs' own.
function(ksweep_layer folder)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "main.cpp$")
  ksweep_library(ksweep_${folder} SOURCES ${sources} ${ARGN})
  target_link_libraries(ksweep_${folder} PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
endfunction()

ksweep_layer(core)
target_include_directories(ksweep_core PUBLIC core/include)
ksweep_layer(protocol PUBLIC ksweep_core)
ksweep_layer(expression PUBLIC ksweep_protocol)
ksweep_layer(cases PUBLIC ksweep_expression ksweep_monitoring
  PRIVATE tomlplusplus::tomlplusplus ksweep::csv ksweep::magic)
ksweep_layer(recordings PUBLIC ksweep_cases PRIVATE ksweep::minizip)
ksweep_layer(sampling PUBLIC ksweep_protocol)
ksweep_layer(checking PUBLIC ksweep_protocol)
ksweep_layer(journal PUBLIC ksweep_cases ksweep_sampling PRIVATE ksweep::minizip)
ksweep_layer(report PUBLIC ksweep_journal)
ksweep_layer(compare PUBLIC ksweep_report PRIVATE ksweep::boost_math)
ksweep_layer(tuning PUBLIC ksweep_compare)
ksweep_layer(export PUBLIC ksweep_tuning PRIVATE ksweep::csv ksweep::minizip)
ksweep_layer(process PUBLIC ksweep_journal)
ksweep_layer(loading PUBLIC ksweep_process ksweep_recordings)
ksweep_layer(nsight PUBLIC ksweep_process)
ksweep_layer(sweep PUBLIC ksweep_checking ksweep_tuning ksweep_loading ksweep_nsight
  PRIVATE Threads::Threads)
ksweep_layer(cluster PUBLIC ksweep_loading)
ksweep_layer(cli PUBLIC ksweep_cluster ksweep_export ksweep_sweep)

ksweep_program(ksweep-keeper "${KSWEEP_LIB_DIR}" SOURCES process/keeper_main.cpp
  PRIVATE ksweep_core)
ksweep_program(ksweep "${PROJECT_BINARY_DIR}/bin" SOURCES cli/main.cpp
  PRIVATE ksweep_cli fmt::fmt CLI11::CLI11)

# PyTorch's headers bring a fmt of their own, so no target that sees them may use ours.

add_library(ksweep_sdk INTERFACE)
target_include_directories(ksweep_sdk INTERFACE core/include sdk/include)
target_link_libraries(ksweep_sdk INTERFACE ksweep::torch)

ksweep_library(ksweep_backends SOURCES device/cpu/cpu_backend.cpp
  PUBLIC ksweep_protocol PRIVATE ksweep::torch)
if(KSWEEP_HAS_CUDA)
  # It links no CUDA runtime itself, so that the tests can supply theirs.
  ksweep_library(ksweep_cuda_device SOURCES device/cuda/cuda_device.cpp
    PUBLIC ksweep_protocol PRIVATE fmt::fmt)
  target_include_directories(ksweep_cuda_device SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_sources(ksweep_backends PRIVATE device/cuda/cuda_backend.cpp)
  target_link_libraries(ksweep_backends
    PRIVATE ksweep_cuda_device ksweep_cuda_kernels ksweep::torch_cuda)
else()
  target_sources(ksweep_backends PRIVATE device/no_cuda.cpp)
endif()

ksweep_library(ksweep_timing SOURCES worker/timing.cpp PUBLIC ksweep_protocol ksweep_profiling)
ksweep_library(ksweep_service
  SOURCES worker/answers.cpp worker/calls.cpp worker/case_inputs.cpp worker/deviation.cpp
          worker/failure.cpp worker/global_state.cpp worker/gradients.cpp worker/indices.cpp
          worker/live_case.cpp
          worker/operator_workload.cpp worker/passes.cpp worker/plugin.cpp worker/renewal.cpp
          worker/scales.cpp worker/service.cpp worker/start_up.cpp worker/tensors.cpp
          worker/values.cpp
  PUBLIC ksweep_timing PRIVATE ksweep_sdk ksweep_backends ksweep_operator_tracer ${CMAKE_DL_LIBS})
ksweep_program(ksweep-worker "${KSWEEP_LIB_DIR}" SOURCES worker/main.cpp PRIVATE ksweep_service)

ksweep_copy(python "*.py;py.typed" "${KSWEEP_LIB_DIR}/python")
file(WRITE "${KSWEEP_LIB_DIR}/python.txt" "${KSWEEP_PYTHON}\n")
add_subdirectory(sdk)
