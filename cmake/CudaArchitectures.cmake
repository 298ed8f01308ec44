# Sets `result` to the architectures for GPUs of these compute capabilities, one a line as
# nvidia-smi prints them. Without any, the build serves A100 and H100, and later GPUs through PTX.
function(ksweep_cuda_architectures result capabilities)
  string(REGEX MATCHALL "[^\r\n]+" found "${capabilities}")
  list(FILTER found INCLUDE REGEX "^[0-9]+\\.[0-9]$")
  list(TRANSFORM found REPLACE "\\." "")
  list(REMOVE_DUPLICATES found)
  if(NOT found)
    set(found 80-real 90)
  endif()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()
