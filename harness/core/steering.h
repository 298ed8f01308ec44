#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "harness/core/case.h"

/// What a worker is told of the kernels that have `@triton.autotune`, and what it tells of them. A
/// kernel goes by the *digest* of its source. A launch's *key* has the arguments that the decorator
/// names, and the tensors' dtypes. A *configuration* is the values of one `triton.Config`.
namespace ksweep::autotune {

/// The configuration that a kernel is to take at one key.
struct Pin {
  std::string digest;
  Case key;
  Case configuration;
  bool is_tuned = false;  ///< The case is an error unless its timed call makes this launch.
  /// If there are any, Triton's own autotuner first picks among these.
  std::vector<Case> searched;
  /// Other processes compile these meanwhile.
  std::vector<Case> coming;
};

/// By digest, the configurations that a launch without a pin takes last.
using Avoided = std::map<std::string, std::vector<Case>>;

/// It takes the place of Triton's search. A launch without a pin takes the first that runs.
struct Steering {
  std::vector<Pin> pins;
  Avoided avoided;
  bool has_hooks = false;      ///< Some kernel's tensors must be reset or restored between calls.
  std::int64_t compilers = 0;  ///< The processes for a pin's `coming`.
  std::string log;             ///< If it names a file, that gets a line for each Sighting.
};

/// The first launch of a kernel at a key. It is logged before it starts, so that a crash is seen.
struct Sighting {
  enum class Event : std::uint8_t { begun, ran, raised, picked };

  Event event = Event::begun;
  std::string name;
  std::string digest;
  std::string device;
  Case key;
  std::vector<std::string> sizes;  ///< The key's whole numbers that are no constants of the kernel.
  std::vector<Case> offered;       ///< What the decorator's pruning leaves.
  Case configuration;
  bool has_hooks = false;
  bool is_timed = false;  ///< It is a part of the timed call, and not of the set-up or a check.
};

constexpr std::array<std::string_view, 4> names_of(Sighting::Event /*any*/) {
  return {"begun", "ran", "raised", "picked"};
}

}  // namespace ksweep::autotune
