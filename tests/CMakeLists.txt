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

set(sanitizers -fsanitize=address,undefined,bounds -fno-sanitize-recover=all)

# A twin of libraries that see neither PyTorch nor CUDA, under the sanitizers.
function(ksweep_sanitized name)
  foreach(library IN LISTS ARGN)
    get_target_property(folder ${library} SOURCE_DIR)
    get_target_property(own ${library} SOURCES)
    list(REMOVE_ITEM own sweep/pools.cpp) # It alone needs ksweep_loading and ksweep_nsight.
    list(TRANSFORM own PREPEND "${folder}/")
    set_property(SOURCE ${own} PROPERTY UNITY_GROUP ${library})
    list(APPEND sources ${own})
  endforeach()
  ksweep_library(${name} SOURCES ${sources}
    PUBLIC ksweep::fmt ksweep::json ksweep::toml ksweep::boost_math
           ksweep::csv ksweep::magic ksweep::minizip ${CMAKE_DL_LIBS})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}/harness/core/include")
  target_compile_options(${name} PUBLIC ${sanitizers} PRIVATE -O0)
  target_link_options(${name} PUBLIC ${sanitizers})
  # Or clang-tidy would read each file twice.
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD_MODE GROUP)
  target_include_directories(${name} PRIVATE "${PROJECT_BINARY_DIR}/harness/embedded")
endfunction()

set(parsers ksweep_core ksweep_protocol ksweep_expression ksweep_cases ksweep_sampling ksweep_journal
            ksweep_report ksweep_export ksweep_compare ksweep_monitoring ksweep_recordings
            ksweep_tuning)
if(KSWEEP_FUZZ)
  ksweep_sanitized(fuzzed ${parsers})
  target_compile_options(fuzzed PUBLIC -fsanitize=fuzzer-no-link -O1)
  ksweep_program(fuzz_parsers "${here}" SOURCES fuzz/parsers.cpp PRIVATE fuzzed)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
  return()
endif()
ksweep_library(fuzz_parsers SOURCES fuzz/parsers.cpp
  PRIVATE ksweep_compare ksweep_export ksweep_recordings ksweep::json)
target_compile_options(fuzz_parsers PRIVATE -O0)
add_dependencies(tests fuzz_parsers) # So that it is at least compiled and linted everywhere.

ksweep_sanitized(sanitized ${parsers} ksweep_checking ksweep_process ksweep_sweep)
ksweep_library(fake_workers SOURCES support/fake_workers.cpp PRIVATE sanitized)
ksweep_test(unit_tests discover
  SOURCES unit/case_file_test.cpp unit/compare_test.cpp unit/expression_test.cpp unit/journal_test.cpp
          unit/machine_test.cpp unit/plan_test.cpp unit/profile_test.cpp unit/protocol_test.cpp
          unit/property_test.cpp unit/prune_test.cpp unit/report_test.cpp unit/sampling_test.cpp unit/sweep_test.cpp
          unit/speedup_test.cpp unit/recording_test.cpp unit/replay_test.cpp unit/totals_test.cpp
          unit/checking_test.cpp unit/findings_test.cpp unit/gate_test.cpp unit/tuning_test.cpp
  PRIVATE fake_workers sanitized)
ksweep_test(false_alarm_test whole SOURCES unit/false_alarm_test.cpp support/fake_workers.cpp
  PRIVATE ksweep_sweep ksweep::fmt ksweep::json)
target_compile_options(false_alarm_test PRIVATE -O2)
ksweep_test(cli_tests discover SOURCES unit/counter_reader_test.cpp unit/functions_test.cpp
  PRIVATE ksweep_cli ksweep::json)
target_compile_definitions(cli_tests
  PRIVATE STAND_IN_NSIGHT="${CMAKE_CURRENT_SOURCE_DIR}/support/stand_in_nsight")
add_dependencies(cli_tests ksweep-keeper)
add_library(meta_kernels OBJECT support/meta_kernels.cpp)
target_link_libraries(meta_kernels PRIVATE ksweep::torch)
ksweep_test(kernel_tests whole SOURCES unit/householder_test.cpp
  PRIVATE ksweep_scenarios meta_kernels)
ksweep_test(fused_tests discover
  SOURCES unit/cpu_kernels_test.cpp unit/gpu_kernels_test.cpp unit/matrix_exp_test.cpp support/host_block.cpp
          support/householder_errors.cpp ../kernels/householder/cuda/paths.cpp
  PRIVATE)
target_include_directories(fused_tests PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(fused_tests PRIVATE ${sanitizers} -Wno-psabi -Wno-unknown-pragmas)
target_link_options(fused_tests PRIVATE ${sanitizers})
ksweep_module(broken_kernels "${here}" SOURCES conformance/broken_kernels.cpp PRIVATE ksweep_scenarios)
target_compile_options(broken_kernels PRIVATE -O0)
ksweep_test(scenario_tests whole SOURCES conformance/scenario_test.cpp PRIVATE ksweep_sweep)
add_dependencies(scenario_tests broken_kernels)
# The longest test starts first. CTest gives the others the seconds that they last took.
set_tests_properties(scenario_tests PROPERTIES COST 1000)

ksweep_module(twin "${here}" SOURCES conformance/twin.cpp PRIVATE ksweep_sdk)
ksweep_test(conformance whole SOURCES conformance/conformance_test.cpp PRIVATE ksweep_sweep)
target_compile_definitions(conformance PRIVATE CONFORMANCE="${CMAKE_CURRENT_SOURCE_DIR}/conformance")
add_dependencies(conformance twin)
set_tests_properties(conformance PROPERTIES ENVIRONMENT CONFORMANCE_DEVICE=cpu)

ksweep_module(gallery "${here}" SOURCES gallery/gallery.cpp PRIVATE ksweep_sdk)
target_compile_options(gallery PRIVATE -O0)
ksweep_module(tiled_matmul "${here}" SOURCES ../scenarios/examples/tiled_matmul.cpp
  PRIVATE ksweep_sdk)
target_compile_options(tiled_matmul PRIVATE -O3)
ksweep_module(faults "${here}" SOURCES support/faults.cpp PRIVATE ksweep_sdk)
ksweep_program(prune_replay "${here}" SOURCES support/prune_replay.cpp PRIVATE fake_workers sanitized)
ksweep_program(print_draws "${here}" SOURCES support/print_draws.cpp PRIVATE ksweep_cases)
ksweep_program(print_counters "${here}" SOURCES support/print_counters.cpp
  PRIVATE ksweep_monitoring)
add_dependencies(tests gallery faults prune_replay print_draws print_counters)
ksweep_program(instant_worker "${here}" SOURCES support/instant_worker.cpp PRIVATE ksweep_process)

if(KSWEEP_HAS_CUDA)
  add_subdirectory(simulated_gpu)
  add_test(NAME conformance_on_the_simulated_gpu COMMAND "${here}/simulated-gpu" "${here}/conformance")
  set_tests_properties(conformance_on_the_simulated_gpu PROPERTIES ENVIRONMENT CONFORMANCE_DEVICE=cuda)
  # The simulation comes first, so that only the texts of errors are the real runtime's.
  ksweep_test(cuda_tests discover SOURCES unit/cuda_device_test.cpp unit/gpu_timing_test.cpp
    PRIVATE simulated_gpu ksweep_timing ksweep_sweep
            "-Wl,--push-state,--no-as-needed,${KSWEEP_CUDART_LIBRARY},--pop-state")
  target_compile_definitions(cuda_tests PRIVATE CUPTI="${KSWEEP_CUPTI_LIBRARY}")
  ksweep_test(cupti_tests discover SOURCES unit/cupti_test.cpp
    PRIVATE ksweep_profiling ksweep::cuda_headers)
  target_compile_definitions(cupti_tests PRIVATE CUPTI="${KSWEEP_CUPTI_LIBRARY}")
  set_target_properties(cupti_tests PROPERTIES ENABLE_EXPORTS ON) # The tracer finds its stand-ins.
  ksweep_module(gpu_work "${here}" SOURCES support/gpu_work.cpp
    PRIVATE ksweep_sdk ksweep_cuda_kernels ksweep::torch_cuda)
  target_include_directories(gpu_work PRIVATE "${PROJECT_SOURCE_DIR}")
  ksweep_module(nvtx_recorder "${here}" SOURCES support/nvtx_recorder.cpp PRIVATE ksweep::cuda_headers)
  # What a CPU-only build links instead, so that it is compiled and linted here too.
  ksweep_library(no_cuda SOURCES ../kernels/no_cuda.cpp ../profiling/nvtx/no_range.cpp
    PRIVATE ksweep::torch)
  add_dependencies(tests nvtx_recorder no_cuda)
endif()

ksweep_program(google_mm "${here}" SOURCES bench/google_mm.cpp
  PRIVATE ksweep::torch benchmark::benchmark)
ksweep_program(prepare_on_meta "${here}" SOURCES support/prepare_on_meta.cpp
  PRIVATE ksweep_cli ksweep::fmt)
ksweep_module(householder_paths "${here}" SOURCES bench/householder_paths.cpp
  PRIVATE ksweep_scenarios)
ksweep_module(matrix_exp_paths "${here}" SOURCES bench/matrix_exp_paths.cpp PRIVATE ksweep_scenarios)
add_custom_target(benchmarks
  DEPENDS google_mm faults householder_paths matrix_exp_paths instant_worker prepare_on_meta tiled_matmul)
if(KSWEEP_HAS_CUDA)
  add_dependencies(benchmarks nvtx_recorder gpu_work)
  add_custom_target(for_gpu_check DEPENDS faults gpu_work householder_paths matrix_exp_paths)
endif()
add_dependencies(tests benchmarks)
