// What `--impl NAME=FILE.cpp` compiles, with that file included before it. It registers the
// function KSWEEP_IMPL as the operator ksweep_impl::call. It is no part of the SDK.

#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <cstdint>
#include <type_traits>

namespace ksweep_binding {

/// An operator's numbers are all int64_t or double.
template <typename Parameter, typename Plain = std::decay_t<Parameter>>
using Argument =
    std::conditional_t<std::is_floating_point_v<Plain>, double,
                       std::conditional_t<std::is_integral_v<Plain> && !std::is_same_v<Plain, bool>,
                                          std::int64_t, Plain>>;

template <typename Result, typename... Parameters>
struct Binding {
  template <Result (*function)(Parameters...)>
  static std::decay_t<Result> call(Argument<Parameters>... arguments) {
    return function(static_cast<Parameters>(arguments)...);
  }
};

template <typename Result, typename... Parameters>
Binding<Result, Parameters...> binding_of(Result (*function)(Parameters...));

using Chosen = decltype(binding_of(&KSWEEP_IMPL));

}  // namespace ksweep_binding

TORCH_LIBRARY(ksweep_impl, library) {
  library.def("call", &ksweep_binding::Chosen::call<&KSWEEP_IMPL>);
}
