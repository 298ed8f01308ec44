#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ksweep/scenario.h>

namespace ksweep::native {

/// An operator with all its arguments, in which the tensors can be swapped for others.
class BoundCall {
 public:
  /// `name` is such as "aten::add.Tensor". `values` has tuples for lists, and each value has a
  /// keyword, which is empty if it is positional.
  BoundCall(const std::string& name, const std::vector<std::string>& keywords,
            c10::ArrayRef<c10::IValue> values);

  /// `tensors` stand where those among the values did.
  Tensors operator()(const Tensors& tensors) const;

  /// If there are any, the tensors at these places are the outputs, whatever the call returns.
  std::vector<std::int64_t> written;
  bool returns_numbers = false;  ///< As tensors, which takes time inside the clock.

 private:
  struct Place {
    std::size_t argument = 0;
    std::int64_t element = -1;  ///< Within a list, if it is in one.
  };

  c10::IValue convert(const c10::IValue& value, const c10::TypePtr& type, Place place);

  c10::OperatorHandle handle_;
  c10::Stack stack_;
  std::vector<Place> places_;
};

}  // namespace ksweep::native
