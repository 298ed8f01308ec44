// Takes the place of PyTorch's header in a file given to --impl, so that an extension compiles as
// it is, without Python's headers. Its PYBIND11_MODULE is never instantiated.

#pragma once

#include <torch/all.h>

namespace pybind11 {

struct arg {
  explicit arg(const char* /*name*/) {}
  template <typename Default>
  arg& operator=(const Default& value);
};

}  // namespace pybind11

namespace py = pybind11;

#define PYBIND11_MODULE(name, variable) \
  template <typename Module>            \
  static void ksweep_unused_module(Module& variable)
