ksweep_library(ksweep_timing SOURCES timing.cpp PUBLIC ksweep_protocol ksweep_profiling)
ksweep_library(ksweep_service
  SOURCES answers.cpp calls.cpp case_inputs.cpp deviation.cpp failure.cpp global_state.cpp
          gradients.cpp indices.cpp live_case.cpp operator_workload.cpp passes.cpp plugin.cpp
          renewal.cpp service.cpp start_up.cpp switches.cpp tensors.cpp values.cpp
  PUBLIC ksweep_timing PRIVATE ksweep_sdk ksweep_backends ksweep_operator_tracer ${CMAKE_DL_LIBS})
ksweep_program(ksweep-worker "${KSWEEP_LIB_DIR}" SOURCES main.cpp PRIVATE ksweep_service)
