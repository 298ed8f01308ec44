#pragma once

#include <cstdint>
#include <vector>

namespace ksweep {

/// Logical CPUs, by Linux's numbers.
using Cores = std::vector<int>;

/// The calling thread's affinity.
Cores allowed_cores();
int current_core();

/// Disjoint sets of up to `wanted` cores each. They start from `first` if it is among them, so that
/// runs side by side tend to keep apart.
std::vector<Cores> deal_cores(Cores cores, std::int64_t hands, std::int64_t wanted, int first);

/// Confines the calling thread, and so the processes that it starts, until it is destroyed.
class Pin {
 public:
  explicit Pin(const Cores& cores);
  Pin(Pin&&) = delete;
  ~Pin();

 private:
  Cores before_ = allowed_cores();
};

}  // namespace ksweep
