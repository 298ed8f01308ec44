# A library of ours. Its includes start at the repository's root.
function(ksweep_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE} ksweep_options)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${KSWEEP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

function(ksweep_program name directory)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;PRIVATE")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_PRIVATE} ksweep_options)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${directory}")
endfunction()

# A shared library that a worker loads.
function(ksweep_module name directory)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;PRIVATE")
  add_library(${name} MODULE ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_PRIVATE} ksweep_options)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${directory}")
endfunction()

# Keeps a copy of a folder's matching files in the build tree.
function(ksweep_copy folder patterns destination)
  set(from "${CMAKE_CURRENT_SOURCE_DIR}/${folder}")
  list(TRANSFORM patterns PREPEND "${from}/")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${from}" ${patterns})
  list(TRANSFORM files PREPEND "${destination}/" OUTPUT_VARIABLE copies)
  foreach(file IN LISTS files)
    add_custom_command(OUTPUT "${destination}/${file}" DEPENDS "${from}/${file}" VERBATIM
      COMMAND "${CMAKE_COMMAND}" -E copy "${from}/${file}" "${destination}/${file}")
  endforeach()
  string(MAKE_C_IDENTIFIER "copy_${folder}" target)
  add_custom_target(${target} ALL DEPENDS ${copies})
endfunction()

add_library(ksweep_options INTERFACE)
target_compile_definitions(ksweep_options INTERFACE KSWEEP_VERSION="${PROJECT_VERSION}")
# No path of the checkout goes into what is built.
target_compile_options(ksweep_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>")
# Designated initialisers leave members at their defaults on purpose.
target_compile_options(ksweep_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 raises these falsely inside std::string and std::optional.
  target_compile_options(ksweep_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-maybe-uninitialized>")
endif()
