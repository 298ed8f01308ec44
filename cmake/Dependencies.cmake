# The small libraries: the system's where they are installed, else these pinned sources.

# As a script, with `cmake -P`, it only downloads the sources.
include(FetchContent)
if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache_home "$ENV{XDG_CACHE_HOME}")
else()
  set(cache_home "$ENV{HOME}/.cache")
endif()
set(KSWEEP_DOWNLOAD_DIR "${cache_home}/ksweep" CACHE PATH "Where downloaded sources are kept")

foreach(option FMT_INSTALL CLI11_INSTALL JSON_Install BENCHMARK_ENABLE_INSTALL)
  set(${option} OFF)
endforeach()

macro(ksweep_dependency package least_version archive sha256)
  if(CMAKE_SCRIPT_MODE_FILE)
    get_filename_component(name "${archive}" NAME)
    file(DOWNLOAD "https://github.com/${archive}" "${KSWEEP_DOWNLOAD_DIR}/${package}/${name}"
         EXPECTED_HASH SHA256=${sha256})
    set(${package}_FOUND ON)
  else()
    find_package(${package} ${least_version} CONFIG QUIET)
  endif()
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed; using ${archive}")
    # An archive that is already there, with the right hash, is not downloaded again.
    FetchContent_Declare(${package} URL "https://github.com/${archive}" URL_HASH SHA256=${sha256}
                         DOWNLOAD_DIR "${KSWEEP_DOWNLOAD_DIR}/${package}"
                         DOWNLOAD_EXTRACT_TIMESTAMP OFF)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

ksweep_dependency(fmt 9 fmtlib/fmt/archive/10.2.1.tar.gz
                  1250e4cc58bf06ee631567523f48848dc4596133e163f02615c97f78bab6c811)
ksweep_dependency(CLI11 2.1 CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
                  f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
ksweep_dependency(nlohmann_json 3.11 nlohmann/json/releases/download/v3.11.3/json.tar.xz
                  d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
ksweep_dependency(tomlplusplus 3.3 marzer/tomlplusplus/archive/refs/tags/v3.4.0.tar.gz
                  8517f65938a4faae9ccf8ebb36631a38c1cadfb5efa85d9a72e15b9e97d25155)

# These have no CMake package. An imported target's include paths are SYSTEM.
function(ksweep_installed name header)
  find_path(KSWEEP_${name}_INCLUDE ${header} REQUIRED)
  add_library(ksweep::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(ksweep::${name} INTERFACE "${KSWEEP_${name}_INCLUDE}")
  foreach(library ${ARGN})
    find_library(KSWEEP_${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(ksweep::${name} INTERFACE "${KSWEEP_${library}_LIBRARY}")
  endforeach()
endfunction()

if(NOT CMAKE_SCRIPT_MODE_FILE)
  ksweep_installed(minizip minizip/zip.h minizip z)
  ksweep_installed(csv csv.h csv)
  ksweep_installed(magic magic.h magic)
  ksweep_installed(boost_math boost/math/distributions/students_t.hpp)
endif()

if(KSWEEP_TESTS OR CMAKE_SCRIPT_MODE_FILE)
  set(INSTALL_GTEST OFF)
  ksweep_dependency(GTest 1.12 google/googletest/archive/refs/tags/v1.14.0.tar.gz
                    8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7)
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_WERROR OFF)
  ksweep_dependency(benchmark 1.7 google/benchmark/archive/refs/tags/v1.8.3.tar.gz
                    6bc180a57d23d4d9515519f92b0c83d61b05b5bab188961f36ac7b06b0d9e9ce)
endif()
