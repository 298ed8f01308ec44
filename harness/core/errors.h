#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace ksweep {

/// Takes its message as text, or as the arguments of fmt::format.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  template <typename First, typename... Rest>
  Error(fmt::format_string<const First&, const Rest&...> text, const First& first,
        const Rest&... rest)
      : std::runtime_error(fmt::format(text, first, rest...)) {}
};

/// What the user gave cannot be used. The message names the value, the rule and the remedy.
struct InputError : Error {
  using Error::Error;
};

/// The machine cannot do what was asked: no GPU, a full disk, a worker that never starts.
struct MachineError : Error {
  using Error::Error;
};

/// A message or a stored record does not have the shape that its format demands.
struct FormatError : Error {
  using Error::Error;
};

/// A signal asked the sweep to stop.
struct Interrupted : std::runtime_error {
  explicit Interrupted(int number) : std::runtime_error("interrupted"), signal(number) {}
  int signal;
};

}  // namespace ksweep
