# Each layer links only those above it, and none down to ksweep_cli sees PyTorch or CUDA.

ksweep_library(ksweep_core
  SOURCES core/case.cpp core/checksum.cpp core/cores.cpp core/descriptor.cpp core/files.cpp core/host.cpp
          core/json.cpp core/outcome.cpp core/text.cpp core/units.cpp
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
target_include_directories(ksweep_core PUBLIC core/include)

ksweep_library(ksweep_protocol
  SOURCES protocol/call_codec.cpp protocol/channel.cpp protocol/messages.cpp
          protocol/trace_codec.cpp
  PUBLIC ksweep_core PRIVATE nlohmann_json::nlohmann_json)

ksweep_library(ksweep_plan
  SOURCES plan/case_file.cpp plan/cells.cpp plan/data_scenarios.cpp plan/definition.cpp
          plan/delimited.cpp
          plan/descriptors.cpp plan/distributions.cpp plan/evaluate.cpp plan/expression.cpp
          plan/fuzzer.cpp plan/grid.cpp plan/layout.cpp plan/plan.cpp plan/pruner.cpp
          plan/requests.cpp plan/scenario_rules.cpp plan/settings.cpp
          plan/shards.cpp plan/spec.cpp plan/values.cpp
  PUBLIC ksweep_protocol ksweep_monitoring PRIVATE fmt::fmt tomlplusplus::tomlplusplus)

ksweep_library(ksweep_sampling
  SOURCES sampling/busy_time.cpp sampling/method_rules.cpp sampling/probe.cpp
          sampling/sampler.cpp sampling/statistics.cpp
  PUBLIC ksweep_protocol)

ksweep_library(ksweep_results
  SOURCES results/csv.cpp results/figures.cpp results/householder_layout.cpp results/journal.cpp
          results/json_export.cpp results/pth.cpp results/pth_writer.cpp results/report.cpp
          results/results.cpp results/run_directory.cpp results/schema.cpp results/table.cpp
          results/replicates.cpp results/trace_report.cpp results/zip.cpp
  PUBLIC ksweep_plan ksweep_sampling PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

ksweep_library(ksweep_compare
  SOURCES compare/comparison.cpp compare/intervals.cpp compare/junit.cpp compare/tables.cpp
  PUBLIC ksweep_results PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

find_package(Threads REQUIRED)

ksweep_library(ksweep_supervisor
  SOURCES supervisor/attempt.cpp supervisor/death.cpp supervisor/diagnosis.cpp
          supervisor/foreground.cpp supervisor/interrupts.cpp supervisor/kept_process.cpp
          supervisor/explain.cpp supervisor/lease.cpp supervisor/peaks.cpp supervisor/station.cpp
          supervisor/cell_runner.cpp supervisor/ledger.cpp supervisor/sweep.cpp
          supervisor/worker_process.cpp
  PUBLIC ksweep_compare ksweep_monitoring PRIVATE fmt::fmt Threads::Threads)
ksweep_program(ksweep-keeper "${KSWEEP_LIB_DIR}" SOURCES supervisor/keeper_main.cpp
  PRIVATE ksweep_core)

ksweep_library(ksweep_cli
  SOURCES cli/catalog.cpp cli/compile.cpp cli/console.cpp cli/doctor.cpp cli/export.cpp
          cli/list.cpp cli/nsight.cpp cli/profile.cpp cli/programs.cpp cli/compare.cpp cli/installation.cpp cli/plot.cpp
          cli/gpu_targets.cpp cli/login_checks.cpp cli/metric_list.cpp cli/sbatch_options.cpp
          cli/slurm.cpp cli/stations.cpp cli/submit.cpp
          cli/progress.cpp cli/replay.cpp cli/run.cpp cli/run_spec.cpp cli/show.cpp cli/workers.cpp
  PUBLIC ksweep_supervisor PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
ksweep_program(ksweep "${PROJECT_BINARY_DIR}/bin" SOURCES cli/main.cpp
  PRIVATE ksweep_cli fmt::fmt CLI11::CLI11)

# PyTorch's headers bring a fmt of their own, so no target that sees them may use ours.

add_library(ksweep_sdk INTERFACE)
target_include_directories(ksweep_sdk INTERFACE core/include sdk/include)
target_link_libraries(ksweep_sdk INTERFACE ksweep::torch)

ksweep_library(ksweep_device SOURCES device/choice.cpp PUBLIC ksweep_core PRIVATE fmt::fmt)
ksweep_library(ksweep_backends SOURCES device/cpu/cpu_backend.cpp
  PUBLIC ksweep_device PRIVATE ksweep::torch)
if(KSWEEP_HAS_CUDA)
  # It links no CUDA runtime itself, so that the tests can supply theirs.
  ksweep_library(ksweep_cuda_device SOURCES device/cuda/cuda_device.cpp
    PUBLIC ksweep_device PRIVATE fmt::fmt)
  target_include_directories(ksweep_cuda_device SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_sources(ksweep_backends PRIVATE device/cuda/cuda_backend.cpp)
  target_link_libraries(ksweep_backends
    PRIVATE ksweep_cuda_device ksweep_cuda_kernels ksweep::torch_cuda)
else()
  target_sources(ksweep_backends PRIVATE device/no_cuda.cpp)
endif()

ksweep_library(ksweep_timing SOURCES worker/timing.cpp PUBLIC ksweep_protocol ksweep_profiling)
ksweep_library(ksweep_service
  SOURCES worker/case_inputs.cpp worker/check.cpp worker/comparison.cpp worker/failure.cpp
          worker/live_case.cpp worker/operator_workload.cpp worker/overloads.cpp worker/passes.cpp
          worker/plugin.cpp worker/reference.cpp worker/service.cpp worker/start_up.cpp
          worker/tensors.cpp
  PUBLIC ksweep_timing PRIVATE ksweep_sdk ksweep_backends ksweep_operator_tracer ${CMAKE_DL_LIBS})
ksweep_program(ksweep-worker "${KSWEEP_LIB_DIR}" SOURCES worker/main.cpp PRIVATE ksweep_service)

ksweep_copy(python "*.py;py.typed" "${KSWEEP_LIB_DIR}/python")
file(WRITE "${KSWEEP_LIB_DIR}/python.txt" "${KSWEEP_PYTHON}\n")
add_subdirectory(sdk)
