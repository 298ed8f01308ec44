ksweep_library(ksweep_scenarios
  SOURCES exponential.cpp householder.cpp householder_check.cpp spin.cpp
  PUBLIC ksweep_sdk ksweep_kernels)

# The built-in scenarios are a plugin like any other. Its manifest lets `list` and the checks of
# `run` do without a worker.
set(directory "${KSWEEP_LIB_DIR}/scenarios")
ksweep_module(built_in "${directory}" SOURCES built_in.cpp PRIVATE ksweep_scenarios)
add_custom_command(OUTPUT "${directory}/built_in.json" DEPENDS built_in ksweep-worker VERBATIM
  COMMAND ksweep-worker --manifest "$<TARGET_FILE:built_in>" "${directory}/built_in.json")
add_custom_target(manifests ALL DEPENDS "${directory}/built_in.json")

ksweep_copy(aten "*.toml" "${KSWEEP_SHARE_DIR}/aten")
ksweep_copy(specs "*.toml" "${KSWEEP_SHARE_DIR}/specs")
