# Sets `result` to the architectures for a user's scenario, in a build for these. From sm_90 on,
# wgmma, tcgen05 and their like need a target such as sm_90a. Its code runs on no other model, so
# the plain target's PTX goes with it.
function(ksweep_scenario_architectures result architectures)
  set(found)
  foreach(architecture IN LISTS architectures)
    if(architecture MATCHES "^(9[0-9]|[1-9][0-9][0-9])(-real)?$")
      list(APPEND found "${CMAKE_MATCH_1}a-real" "${CMAKE_MATCH_1}-virtual")
    else()
      list(APPEND found "${architecture}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(${result} "${found}" PARENT_SCOPE)
endfunction()
