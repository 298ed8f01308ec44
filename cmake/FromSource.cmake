# How the libraries with no CMake package are built where they are not installed.

function(ksweep_c_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER" "SOURCES;INCLUDES")
  list(TRANSFORM arg_SOURCES REPLACE ".+" "${arg_FOLDER}/\\0.c")
  add_library(upstream_${name} STATIC EXCLUDE_FROM_ALL ${arg_SOURCES})
  add_library(ksweep::${name} ALIAS upstream_${name})
  target_include_directories(upstream_${name} SYSTEM PUBLIC ${arg_INCLUDES})
  target_compile_options(upstream_${name} PRIVATE -w)
  set_target_properties(upstream_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden COMPILE_WARNING_AS_ERROR OFF)
endfunction()

function(ksweep_build_minizip source)
  ksweep_c_library(minizip FOLDER "${source}" INCLUDES "${source}" "${source}/contrib"
    SOURCES adler32 crc32 deflate gzclose gzlib gzread gzwrite inffast inflate inftrees trees zutil
            contrib/minizip/ioapi contrib/minizip/unzip contrib/minizip/zip)
  target_compile_definitions(upstream_minizip PRIVATE HAVE_UNISTD_H)
endfunction()

function(ksweep_build_csv source)
  ksweep_c_library(csv FOLDER "${source}" INCLUDES "${source}" SOURCES libcsv)
endfunction()

# Only the library, with no decompressors and no database. Its configure script writes config.h.
function(ksweep_build_magic source)
  if(NOT EXISTS "${source}/config.h")
    execute_process(
      COMMAND "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}${CMAKE_C_COMPILER_ARG1}"
              sh configure --quiet --disable-dependency-tracking --disable-libseccomp --disable-zlib
              --disable-bzlib --disable-xzlib --disable-zstdlib --disable-lzlib --disable-lrziplib
      WORKING_DIRECTORY "${source}" OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  endif()
  # Stand-ins for the functions that this C library lacks.
  file(STRINGS "${source}/src/Makefile" stand_ins REGEX "^LIBOBJS =")
  string(REGEX MATCHALL "[a-z_]+[$]U" stand_ins "${stand_ins}")
  string(REPLACE "$U" "" stand_ins "${stand_ins}")

  file(READ "${source}/src/magic.h.in" header)
  string(REPLACE X.YY 546 header "${header}")
  file(CONFIGURE OUTPUT "${source}/include/magic.h" CONTENT "${header}" @ONLY)

  ksweep_c_library(magic FOLDER "${source}/src" INCLUDES "${source}/include"
    SOURCES apprentice apptype ascmagic buffer cdf cdf_time compress der encoding fsmagic funcs
            is_csv is_json is_simh is_tar magic print readcdf readelf softmagic ${stand_ins})
  target_include_directories(upstream_magic PRIVATE "${source}" "${source}/src")
  target_compile_definitions(upstream_magic PRIVATE HAVE_CONFIG_H MAGIC="/dev/null")
endfunction()

function(ksweep_build_boost_math source)
  ksweep_header_library(boost_math "${source}/include" BOOST_MATH_STANDALONE)
endfunction()
