ksweep_library(ksweep_kernels
  SOURCES householder/householder.cpp householder/reference.cpp householder/wy.cpp
  PUBLIC ksweep::torch)
