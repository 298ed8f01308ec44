# The scenario library, through which the worker runs C++ work.
ksweep_module(ksweep_native "${KSWEEP_LIB_DIR}"
  SOURCES bound_call.cpp failure.cpp library.cpp made_tensors.cpp plugin.cpp questions.cpp
          timed_loop.cpp
  PRIVATE ksweep_sdk ${CMAKE_DL_LIBS})
target_include_directories(ksweep_native PRIVATE "${PROJECT_SOURCE_DIR}")
set_target_properties(ksweep_native PROPERTIES UNITY_BUILD ${KSWEEP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
