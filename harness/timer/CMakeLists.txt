# The timing library. It links neither PyTorch nor CUDA, so one binary ships in the wheel.

ksweep_library(ksweep_timing SOURCES cuda_device.cpp timing.cpp
  PUBLIC ksweep_protocol ksweep_profiling PRIVATE ksweep::fmt)
ksweep_module(ksweep_timer "${KSWEEP_LIB_DIR}" SOURCES library.cpp PRIVATE ksweep_timing)
target_link_options(ksweep_timer PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:--no-undefined")

# It is loaded into users' Pythons, and a conda environment may have an older C++ runtime.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ KSWEEP_STATIC_CXX_RUNTIME)
if(KSWEEP_STATIC_CXX_RUNTIME)
  target_link_options(ksweep_timer PRIVATE -static-libstdc++)
endif()
