# The small libraries: the system's where they are installed, else these pinned sources.

# Further arguments are its definitions.
function(ksweep_header_library name folder)
  add_library(ksweep::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(ksweep::${name} SYSTEM INTERFACE "${folder}")
  target_compile_definitions(ksweep::${name} INTERFACE ${ARGN})
endfunction()

# As a script, with `cmake -P`, it only downloads the sources.
cmake_policy(VERSION 3.24)
include(FetchContent)
if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache_home "$ENV{XDG_CACHE_HOME}")
else()
  set(cache_home "$ENV{HOME}/.cache")
endif()
set(KSWEEP_DOWNLOAD_DIR "${cache_home}/ksweep" CACHE PATH "Where downloaded sources are kept")

# An archive that is already there, with the right hash, is not downloaded again.
function(ksweep_download package url sha256 archive)
  if(NOT EXISTS "${archive}")
    message(STATUS "${package} is not installed; downloading ${url}")
    file(DOWNLOAD "${url}" "${archive}.part" STATUS status INACTIVITY_TIMEOUT 60 TLS_VERIFY ON)
    list(POP_FRONT status code)
    if(NOT code EQUAL 0)
      file(REMOVE "${archive}.part")
      file(STRINGS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/debian-packages.txt" names)
      list(JOIN names " " names)
      message(FATAL_ERROR "${package} is not installed, and ${url} cannot be downloaded: ${status}. "
                          "Copy that file to ${archive}, or run `apt install ${names}`.")
    endif()
    file(RENAME "${archive}.part" "${archive}")
  endif()
  file(SHA256 "${archive}" found)
  if(NOT found STREQUAL sha256)
    message(FATAL_ERROR "${archive} has the SHA-256 ${found}, and not ${sha256}. Delete it.")
  endif()
endfunction()

# Further arguments go to FetchContent_Declare.
macro(ksweep_fetch package url sha256)
  get_filename_component(archive "${url}" NAME)
  set(archive "${KSWEEP_DOWNLOAD_DIR}/${package}/${archive}")
  string(TOUPPER "FETCHCONTENT_SOURCE_DIR_${package}" unpacked)
  if(NOT ${unpacked})
    ksweep_download(${package} "${url}" ${sha256} "${archive}")
  endif()
  if(NOT CMAKE_SCRIPT_MODE_FILE)
    FetchContent_Declare(${package} URL "${archive}" DOWNLOAD_EXTRACT_TIMESTAMP OFF ${ARGN})
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

# Further arguments go to FetchContent_Declare.
macro(ksweep_dependency package least_version on_github sha256)
  if(NOT CMAKE_SCRIPT_MODE_FILE)
    find_package(${package} ${least_version} CONFIG QUIET)
  endif()
  if(NOT ${package}_FOUND)
    ksweep_fetch(${package} "https://github.com/${on_github}" ${sha256} ${ARGN})
  endif()
endmacro()

# Defines ksweep::NAME from the headers alone, so that a wheel needs no library for it.
macro(ksweep_header_dependency name header definition package)
  # There is no such folder, so the archive's own CMakeLists.txt is not read.
  ksweep_dependency(${package} ${ARGN} SOURCE_SUBDIR none)
  if(NOT CMAKE_SCRIPT_MODE_FILE)
    string(TOLOWER ${package} fetched)
    # Beside its CMake package, in lib/cmake, share/cmake or lib/ARCHITECTURE/cmake.
    find_path(KSWEEP_${name}_HEADERS ${header} REQUIRED NO_DEFAULT_PATH PATH_SUFFIXES include
      PATHS "${${fetched}_SOURCE_DIR}" "${${package}_DIR}/../../.." "${${package}_DIR}/../../../..")
    ksweep_header_library(${name} "${KSWEEP_${name}_HEADERS}" ${definition})
  endif()
endmacro()

# Defines ksweep::NAME if all of HEADERS and LIBRARIES are installed. A wheel takes only static
# libraries, with those that they MAY_NEED, and only if the function LINKS then links.
function(ksweep_find name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LINKS" "HEADERS;LIBRARIES;MAY_NEED")
  if(NOT KSWEEP_LIBTORCH)
    set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  endif()
  set(includes "")
  set(libraries "")
  foreach(header IN LISTS arg_HEADERS)
    string(MAKE_C_IDENTIFIER "KSWEEP_${header}_DIR" variable)
    find_path(${variable} ${header})
    list(APPEND includes "${${variable}}")
  endforeach()
  foreach(library IN LISTS arg_LIBRARIES)
    find_library(KSWEEP_${library}_LIBRARY ${library})
    list(APPEND libraries "${KSWEEP_${library}_LIBRARY}")
  endforeach()
  if("${includes};${libraries}" MATCHES "-NOTFOUND")
    return()
  endif()
  if(arg_LINKS AND NOT KSWEEP_LIBTORCH)
    foreach(library IN LISTS arg_MAY_NEED)
      find_library(KSWEEP_${library}_LIBRARY ${library})
      list(APPEND libraries "${KSWEEP_${library}_LIBRARY}")
    endforeach()
    list(FILTER libraries EXCLUDE REGEX "-NOTFOUND$")
    include(CheckSourceCompiles)
    set(CMAKE_REQUIRED_LIBRARIES ${libraries})
    check_source_compiles(CXX "extern \"C\" int ${arg_LINKS}(); int main() { return ${arg_LINKS}(); }"
                          KSWEEP_STATIC_${name})
    if(NOT KSWEEP_STATIC_${name})
      return()
    endif()
  endif()
  add_library(ksweep::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(ksweep::${name} SYSTEM INTERFACE ${includes})
  target_link_libraries(ksweep::${name} INTERFACE ${libraries})
  foreach(library IN LISTS libraries)
    cmake_path(GET library PARENT_PATH folder)
    if(KSWEEP_LIBTORCH AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
      # RPATH, unlike RUNPATH, also finds the libraries that this one needs, as in .offline.
      target_link_options(ksweep::${name} INTERFACE "LINKER:--disable-new-dtags")
    endif()
  endforeach()
endfunction()

# For a library with no CMake package. If it is missing, ksweep_build_NAME gets its sources.
macro(ksweep_plain_dependency package url sha256)
  if(NOT CMAKE_SCRIPT_MODE_FILE)
    ksweep_find(${package} ${ARGN})
  endif()
  if(NOT TARGET ksweep::${package})
    ksweep_fetch(${package} "${url}" ${sha256} SOURCE_SUBDIR none)
    if(NOT CMAKE_SCRIPT_MODE_FILE)
      enable_language(C)
      cmake_language(CALL ksweep_build_${package} "${${package}_SOURCE_DIR}")
    endif()
  endif()
endmacro()
include("${CMAKE_CURRENT_LIST_DIR}/FromSource.cmake")

ksweep_header_dependency(fmt fmt/format.h FMT_HEADER_ONLY
  fmt 9 fmtlib/fmt/archive/10.2.1.tar.gz
  1250e4cc58bf06ee631567523f48848dc4596133e163f02615c97f78bab6c811)
ksweep_header_dependency(cli11 CLI/CLI.hpp ""
  CLI11 2.1 CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
  f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
ksweep_header_dependency(json nlohmann/json.hpp ""
  nlohmann_json 3.11 nlohmann/json/releases/download/v3.11.3/json.tar.xz
  d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
ksweep_header_dependency(toml toml++/toml.h ""
  tomlplusplus 3.3 marzer/tomlplusplus/archive/refs/tags/v3.4.0.tar.gz
  8517f65938a4faae9ccf8ebb36631a38c1cadfb5efa85d9a72e15b9e97d25155)

ksweep_plain_dependency(minizip https://github.com/madler/zlib/archive/refs/tags/v1.3.1.tar.gz
  17e88863f3600672ab49182f217281b6fc4d3c762bde361935e436a95214d05c
  HEADERS minizip/zip.h zlib.h LIBRARIES minizip z LINKS zipOpen)
ksweep_plain_dependency(csv
  https://downloads.sourceforge.net/project/libcsv/libcsv/libcsv-3.0.3/libcsv-3.0.3.tar.gz
  d9c0431cb803ceb9896ce74f683e6e5a0954e96ae1d9e4028d6e0f967bebd7e4
  HEADERS csv.h LIBRARIES csv LINKS csv_init)
ksweep_plain_dependency(magic https://astron.com/pub/file/file-5.46.tar.gz
  c9cc77c7c560c543135edc555af609d5619dbef011997e988ce40a3d75d86088
  HEADERS magic.h LIBRARIES magic MAY_NEED lzma bz2 zstd lz z LINKS magic_buffer)
ksweep_plain_dependency(boost_math
  https://github.com/boostorg/math/archive/refs/tags/boost-1.87.0.tar.gz
  33bc8bebff5e0f929397b84b52afbe9d0202d7b4ca68dc6516b08acba5edf023
  HEADERS boost/math/distributions/students_t.hpp)

if(KSWEEP_TESTS OR CMAKE_SCRIPT_MODE_FILE)
  set(INSTALL_GTEST OFF)
  set(BENCHMARK_ENABLE_INSTALL OFF)
  ksweep_dependency(GTest 1.12 google/googletest/archive/refs/tags/v1.14.0.tar.gz
                    8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7)
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_WERROR OFF)
  ksweep_dependency(benchmark 1.7 google/benchmark/archive/refs/tags/v1.8.3.tar.gz
                    6bc180a57d23d4d9515519f92b0c83d61b05b5bab188961f36ac7b06b0d9e9ce)
  # Only the tests need them, so a plain `make` leaves them out.
  foreach(folder IN ITEMS ${gtest_SOURCE_DIR} ${benchmark_SOURCE_DIR})
    set_property(DIRECTORY "${folder}" PROPERTY EXCLUDE_FROM_ALL ON)
  endforeach()
endif()
