include(GoogleTest)

set(here "${CMAKE_CURRENT_BINARY_DIR}")
add_custom_target(tests)

# `discover` makes each test a process, which is too slow where that means loading libtorch.
function(ksweep_test name registration)
  ksweep_program(${name} "${here}" ${ARGN} GTest::gmock_main)
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(tests ${name})
  if(registration STREQUAL discover)
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST)
  else()
    add_test(NAME ${name} COMMAND ${name})
  endif()
endfunction()

ksweep_library(fake_workers SOURCES support/fake_workers.cpp PUBLIC ksweep_supervisor)
ksweep_test(unit_tests discover
  SOURCES unit/case_file_test.cpp unit/compare_test.cpp unit/expression_test.cpp unit/journal_test.cpp
          unit/machine_test.cpp unit/plan_test.cpp unit/profile_test.cpp unit/protocol_test.cpp
          unit/prune_test.cpp unit/report_test.cpp unit/sampling_test.cpp unit/sweep_test.cpp
  PRIVATE fake_workers ksweep_cli ksweep_device)
add_library(meta_kernels OBJECT support/meta_kernels.cpp)
target_link_libraries(meta_kernels PRIVATE ksweep::torch)
ksweep_test(kernel_tests whole SOURCES unit/householder_test.cpp
  PRIVATE ksweep_kernels meta_kernels)
set(sanitizers -fsanitize=address,undefined,bounds -fno-sanitize-recover=all)
ksweep_test(fused_tests discover SOURCES unit/fused_test.cpp support/host_block.cpp PRIVATE)
target_include_directories(fused_tests PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(fused_tests PRIVATE ${sanitizers} -Wno-psabi)
target_link_options(fused_tests PRIVATE ${sanitizers})
ksweep_test(worker_tests whole SOURCES unit/check_test.cpp unit/scenario_test.cpp
  PRIVATE ksweep_service ksweep_scenarios meta_kernels)

ksweep_module(faults "${here}" SOURCES support/faults.cpp PRIVATE ksweep_sdk)
ksweep_program(prune_replay "${here}" SOURCES support/prune_replay.cpp PRIVATE fake_workers)
ksweep_program(print_draws "${here}" SOURCES support/print_draws.cpp PRIVATE ksweep_plan)
ksweep_program(print_counters "${here}" SOURCES support/print_counters.cpp
  PRIVATE ksweep_monitoring)
add_dependencies(tests faults prune_replay print_draws print_counters)
ksweep_program(instant_worker "${here}" SOURCES support/instant_worker.cpp PRIVATE ksweep_protocol)

if(KSWEEP_HAS_CUDA)
  ksweep_module(stand_in_nvml "${here}" SOURCES support/stand_in_nvml.cpp)
  ksweep_test(cuda_tests discover
    SOURCES unit/cuda_device_test.cpp unit/cupti_test.cpp unit/gpu_timing_test.cpp
            support/stand_in_cuda.cpp
    PRIVATE ksweep_cuda_device ksweep_timing ksweep_supervisor)
  target_compile_definitions(cuda_tests PRIVATE STAND_IN_NVML="$<TARGET_FILE:stand_in_nvml>")
  add_dependencies(cuda_tests stand_in_nvml)
  ksweep_module(nvtx_recorder "${here}" SOURCES support/nvtx_recorder.cpp PRIVATE CUDA::toolkit)
  # What a CPU-only build links instead, so that it is compiled and linted here too.
  ksweep_library(no_cuda
    SOURCES ../harness/device/no_cuda.cpp ../kernels/no_cuda.cpp ../profiling/no_cuda.cpp
    PRIVATE ksweep_core ksweep::torch)
  add_dependencies(tests nvtx_recorder no_cuda)
endif()

ksweep_program(google_mm "${here}" SOURCES bench/google_mm.cpp
  PRIVATE ksweep::torch benchmark::benchmark)
add_custom_target(benchmarks DEPENDS google_mm faults instant_worker)
if(KSWEEP_HAS_CUDA)
  add_dependencies(benchmarks nvtx_recorder)
endif()
add_dependencies(tests benchmarks)
