#pragma once

#include <dlfcn.h>

namespace ksweep::profiling {

/// A function of a library that is found at run time, so that one binary serves every release of
/// CUDA, and machines that have none.
template <typename Signature>
class Symbol {
 public:
  /// `library` is a handle from dlopen. As with a linked library, a preloaded definition wins.
  Symbol(void* library, const char* name) : address_(::dlsym(RTLD_DEFAULT, name)) {
    if (address_ == nullptr && library != nullptr) address_ = ::dlsym(library, name);
  }

  /// False if the library is missing, or lacks the function.
  explicit operator bool() const { return address_ != nullptr; }

  template <typename... Arguments>
  auto operator()(Arguments... arguments) const {
    return reinterpret_cast<Signature*>(address_)(arguments...);
  }

 private:
  void* address_;
};

}  // namespace ksweep::profiling
