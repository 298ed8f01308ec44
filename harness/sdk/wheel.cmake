# A wheel's find_package(ksweep): it has the real package made for the PyTorch beside the wheel.

get_filename_component(_ksweep_wheel "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
# The wheel's prefix is ENVIRONMENT/lib/pythonX.Y/site-packages/ksweep/_prefix.
find_program(KSWEEP_PYTHON NAMES python3 python HINTS "${_ksweep_wheel}/../../../../../bin"
             DOC "The Python in which ksweep is installed")
execute_process(
  COMMAND "${KSWEEP_PYTHON}" "${_ksweep_wheel}/lib/ksweep/python/ksweep_build.py" make sdk
  COMMAND_ERROR_IS_FATAL ANY)
execute_process(
  COMMAND "${KSWEEP_PYTHON}" "${_ksweep_wheel}/lib/ksweep/python/ksweep_build.py" find sdk
  OUTPUT_VARIABLE _ksweep_sdk COMMAND_ERROR_IS_FATAL ANY)
string(JSON _ksweep_sdk GET "${_ksweep_sdk}" directory)
include("${_ksweep_sdk}/lib/cmake/ksweep/ksweepConfig.cmake")
