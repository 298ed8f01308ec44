# The installed tree is the built one: the program finds the rest relative to itself.

install(TARGETS ksweep DESTINATION bin)
install(TARGETS ksweep-keeper ksweep-worker ksweep_operators DESTINATION lib/ksweep)
install(TARGETS built_in DESTINATION lib/ksweep/scenarios)
install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/ksweep" "${PROJECT_BINARY_DIR}/lib/cmake"
  DESTINATION lib FILES_MATCHING PATTERN "*.txt" PATTERN "*.json" PATTERN "*.py" PATTERN "*.cmake"
  PATTERN py.typed PATTERN __pycache__ EXCLUDE)
install(DIRECTORY "${PROJECT_BINARY_DIR}/include/ksweep" DESTINATION include)
install(DIRECTORY "${KSWEEP_SHARE_DIR}" DESTINATION share)
install(DIRECTORY scenarios/examples DESTINATION share/ksweep PATTERN __pycache__ EXCLUDE)
