#pragma once

#include <stdexcept>

namespace ksweep {

/// What the user gave cannot be used. The message names the value, the rule and the remedy.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The machine cannot do what was asked: no GPU, a full disk, a worker that never starts.
class MachineError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A message or a stored record does not have the shape that its format demands.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A signal asked the sweep to stop.
class Interrupted : public std::runtime_error {
 public:
  explicit Interrupted(int signal) : std::runtime_error("interrupted"), signal_(signal) {}
  [[nodiscard]] int signal() const noexcept { return signal_; }

 private:
  int signal_;
};

}  // namespace ksweep
