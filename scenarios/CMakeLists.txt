if(KSWEEP_LIBTORCH)
  ksweep_library(ksweep_scenarios
    SOURCES exponential.cpp householder.cpp householder_check.cpp spin.cpp
    PUBLIC ksweep_sdk ksweep_kernels)
  # The built-in scenarios are a plugin like any other.
  ksweep_module(built_in "${KSWEEP_LIB_DIR}/scenarios" SOURCES built_in.cpp PRIVATE ksweep_scenarios)
endif()

if(KSWEEP_SUPERVISOR)
  ksweep_copy(aten "*.toml" "${KSWEEP_SHARE_DIR}/aten")
  ksweep_copy(specs "*.toml" "${KSWEEP_SHARE_DIR}/specs")
endif()
