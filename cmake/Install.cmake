# The installed tree is the built one: the program finds the rest relative to itself. A wheel's cache
# takes the components `native` and `sdk`, each in a tree of its own.

install(DIRECTORY harness/core/include/ksweep harness/sdk/include/ksweep DESTINATION include
  COMPONENT sdk)

if(KSWEEP_LIBTORCH)
  install(TARGETS ksweep_native ksweep_operators DESTINATION lib/ksweep COMPONENT native)
  install(TARGETS built_in DESTINATION lib/ksweep/scenarios COMPONENT native)
  install(FILES "${KSWEEP_LIB_DIR}/summary.txt" DESTINATION lib/ksweep COMPONENT native)
  install(DIRECTORY "${KSWEEP_LIB_DIR}" "${PROJECT_BINARY_DIR}/lib/cmake" DESTINATION lib COMPONENT sdk
    FILES_MATCHING PATTERN "*.txt" PATTERN "*.cmake" PATTERN __pycache__ EXCLUDE)
endif()

if(KSWEEP_SUPERVISOR)
  install(TARGETS ksweep DESTINATION bin)
  install(TARGETS ksweep-keeper ksweep_timer DESTINATION lib/ksweep)
  install(DIRECTORY "${KSWEEP_LIB_DIR}" DESTINATION lib
    FILES_MATCHING PATTERN python.txt PATTERN "*.py" PATTERN py.typed PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY "${KSWEEP_SHARE_DIR}" DESTINATION share)
  install(DIRECTORY scenarios/examples DESTINATION share/ksweep PATTERN __pycache__ EXCLUDE)
endif()

if(KSWEEP_SUPERVISOR AND NOT KSWEEP_LIBTORCH)
  install(FILES harness/sdk/wheel.cmake DESTINATION lib/cmake/ksweep RENAME ksweepConfig.cmake)

  # All that a wheel builds on libtorch, and a digest of it, which names its builds.
  set(source share/ksweep/source)
  file(GLOB files RELATIVE "${PROJECT_SOURCE_DIR}" CMakeLists.txt cmake/*.cmake
       harness/CMakeLists.txt scenarios/*.*)
  file(GLOB_RECURSE more RELATIVE "${PROJECT_SOURCE_DIR}" harness/core/include/*
       harness/native/* harness/sdk/* kernels/*)
  set(digests "")
  foreach(file IN LISTS files more)
    cmake_path(GET file PARENT_PATH folder)
    install(FILES "${file}" DESTINATION "${source}/${folder}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
    file(SHA256 "${PROJECT_SOURCE_DIR}/${file}" digest)
    string(APPEND digests "${digest}")
  endforeach()
  string(SHA256 digest "${digests}")
  file(WRITE "${PROJECT_BINARY_DIR}/digest.txt" "${digest}\n")
  install(FILES "${PROJECT_BINARY_DIR}/digest.txt" DESTINATION "${source}")
endif()
