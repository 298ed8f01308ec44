cmake_minimum_required(VERSION 3.24)
project(ksweep VERSION 0.1.0 LANGUAGES CXX)

# A wheel holds the first, and builds the second for the user's PyTorch.
option(KSWEEP_SUPERVISOR "Build the program, which needs neither PyTorch nor CUDA" ON)
option(KSWEEP_WORKER "Build the C++ worker, the built-in scenarios and our kernels" ON)
option(KSWEEP_UNITY "Compile each library's files together, so that headers are read once" ON)
option(KSWEEP_CUDA "Build for NVIDIA GPUs if the CUDA Toolkit and PyTorch allow it" ON)
option(KSWEEP_TESTS "Define the tests and benchmarks; build them with --target tests" ON)
option(KSWEEP_FUZZ "Link the parsers with libFuzzer, which needs Clang" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} is GCC ${CMAKE_CXX_COMPILER_VERSION}, which lacks parts "
                      "of C++20. Install g++ 11 or later, and name it in CXX.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(KSWEEP_CCACHE ccache)
if(KSWEEP_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, other checkouts and pip's builds share the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${KSWEEP_CCACHE}")
endif()

# The program finds these relative to itself.
set(KSWEEP_LIB_DIR "${PROJECT_BINARY_DIR}/lib/ksweep")
set(KSWEEP_SHARE_DIR "${PROJECT_BINARY_DIR}/share/ksweep")

if(NOT (KSWEEP_SUPERVISOR AND KSWEEP_WORKER))
  set(KSWEEP_TESTS OFF)
endif()
include(cmake/Targets.cmake)
if(KSWEEP_WORKER)
  include(cmake/Torch.cmake)
endif()
include(cmake/Dependencies.cmake)

add_subdirectory(profiling)
add_subdirectory(harness)
add_subdirectory(scenarios)
if(KSWEEP_WORKER)
  add_subdirectory(kernels)
endif()
include(cmake/Install.cmake)
if(KSWEEP_TESTS)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
