set(INSTALL_GTEST OFF)
ksweep_dependency(GTest 1.12 google/googletest/archive/refs/tags/v1.14.0.tar.gz
                  8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7)
set(BENCHMARK_ENABLE_TESTING OFF)
set(BENCHMARK_ENABLE_WERROR OFF)
ksweep_dependency(benchmark 1.7 google/benchmark/archive/refs/tags/v1.8.3.tar.gz
                  6bc180a57d23d4d9515519f92b0c83d61b05b5bab188961f36ac7b06b0d9e9ce)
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
  SOURCES unit/case_file_test.cpp unit/expression_test.cpp unit/journal_test.cpp
          unit/machine_test.cpp unit/plan_test.cpp unit/protocol_test.cpp
          unit/prune_test.cpp unit/report_test.cpp unit/sampling_test.cpp unit/sweep_test.cpp
  PRIVATE fake_workers ksweep_cli ksweep_device)
add_library(meta_kernels OBJECT support/meta_kernels.cpp)
target_link_libraries(meta_kernels PRIVATE ksweep::torch)
ksweep_test(kernel_tests whole SOURCES unit/householder_test.cpp
  PRIVATE ksweep_kernels meta_kernels)
ksweep_test(worker_tests whole SOURCES unit/check_test.cpp unit/scenario_test.cpp
  PRIVATE ksweep_service ksweep_scenarios meta_kernels)

ksweep_module(faults "${here}" SOURCES support/faults.cpp PRIVATE ksweep_sdk)
ksweep_program(prune_replay "${here}" SOURCES support/prune_replay.cpp PRIVATE fake_workers)
ksweep_program(print_draws "${here}" SOURCES support/print_draws.cpp PRIVATE ksweep_plan)
add_dependencies(tests faults prune_replay print_draws)

if(KSWEEP_HAS_CUDA)
  ksweep_test(cuda_device_tests discover SOURCES unit/cuda_device_test.cpp support/stand_in_cuda.cpp
    PRIVATE ksweep_cuda_device)
  ksweep_module(nvtx_recorder "${here}" SOURCES support/nvtx_recorder.cpp PRIVATE CUDA::toolkit)
  # What a CPU-only build links instead, so that it is compiled and linted here too.
  ksweep_library(no_cuda SOURCES ../harness/device/no_cuda.cpp ../profiling/no_cuda.cpp
    PRIVATE ksweep_core)
  add_dependencies(tests nvtx_recorder no_cuda)
endif()

ksweep_program(google_mm "${here}" SOURCES bench/google_mm.cpp
  PRIVATE ksweep::torch benchmark::benchmark)
add_custom_target(benchmarks DEPENDS google_mm faults)
if(KSWEEP_HAS_CUDA)
  add_dependencies(benchmarks nvtx_recorder)
endif()
add_dependencies(tests benchmarks)
