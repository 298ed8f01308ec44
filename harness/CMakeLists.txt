if(KSWEEP_LIBTORCH)
  add_subdirectory(sdk)
  add_subdirectory(native)
endif()
if(NOT KSWEEP_SUPERVISOR)
  return()
endif()

# Each layer links only those that come before it here, and none sees PyTorch or CUDA.

find_package(Threads REQUIRED)

# A library of all the sources in a folder, but for the programs' own.
function(ksweep_layer folder)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "main.cpp$")
  ksweep_library(ksweep_${folder} SOURCES ${sources} ${ARGN})
  target_link_libraries(ksweep_${folder} PRIVATE ksweep::fmt ksweep::json)
endfunction()

ksweep_layer(core)
target_include_directories(ksweep_core PUBLIC core/include)
ksweep_layer(protocol PUBLIC ksweep_core)
add_subdirectory(timer)
ksweep_layer(expression PUBLIC ksweep_protocol)
ksweep_layer(cases PUBLIC ksweep_expression ksweep_monitoring
  PRIVATE ksweep::toml ksweep::csv ksweep::magic)
ksweep_layer(recordings PUBLIC ksweep_cases PRIVATE ksweep::minizip)
ksweep_layer(sampling PUBLIC ksweep_protocol)
ksweep_layer(checking PUBLIC ksweep_protocol)
ksweep_layer(journal PUBLIC ksweep_cases ksweep_sampling PRIVATE ksweep::minizip)
ksweep_layer(report PUBLIC ksweep_journal)
ksweep_layer(compare PUBLIC ksweep_report PRIVATE ksweep::boost_math)
ksweep_layer(tuning PUBLIC ksweep_compare)
ksweep_layer(export PUBLIC ksweep_tuning PRIVATE ksweep::csv ksweep::minizip)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/ksweep/_autotuned.py)
file(READ python/ksweep/_autotuned.py autotuned_py)
file(CONFIGURE OUTPUT embedded/autotuned_py.inc CONTENT "R\"python(@autotuned_py@)python\"\n" @ONLY)
target_include_directories(ksweep_export PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded")
ksweep_layer(process PUBLIC ksweep_journal)
ksweep_layer(loading PUBLIC ksweep_process ksweep_recordings)
ksweep_layer(nsight PUBLIC ksweep_process)
ksweep_layer(sweep PUBLIC ksweep_checking ksweep_tuning ksweep_loading ksweep_nsight
  PRIVATE Threads::Threads)
ksweep_layer(cluster PUBLIC ksweep_loading)
ksweep_layer(cli PUBLIC ksweep_cluster ksweep_export ksweep_sweep PRIVATE ksweep::cli11)

ksweep_program(ksweep-keeper "${KSWEEP_LIB_DIR}" SOURCES process/keeper_main.cpp
  PRIVATE ksweep_core)
ksweep_program(ksweep "${PROJECT_BINARY_DIR}/bin" SOURCES cli/main.cpp
  PRIVATE ksweep_cli ksweep::fmt ksweep::cli11)

ksweep_copy(sdk/include "*.h" "${PROJECT_BINARY_DIR}/include")
ksweep_copy(core/include "*.h" "${PROJECT_BINARY_DIR}/include")
ksweep_copy(python "*.py;py.typed" "${KSWEEP_LIB_DIR}/python")
if(NOT KSWEEP_LIBTORCH)
  set(KSWEEP_PYTHON python3)
endif()
file(WRITE "${KSWEEP_LIB_DIR}/python.txt" "${KSWEEP_PYTHON}\n")
