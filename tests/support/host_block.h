#pragma once

// Runs a CUDA block on the host. Its threads take turns, each running from one barrier or shuffle
// to the next, so a missing barrier shows in one order of the turns or in the other.

#include <cstdint>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names.
#define __device__

struct HostIndex {
  unsigned x = 0;
};

inline HostIndex threadIdx;
inline HostIndex blockIdx;
inline HostIndex blockDim;

void __syncthreads();
double exchange_in_warp(double value, int distance);

template <typename T>
T __shfl_xor_sync(unsigned /*mask*/, T value, int distance) {
  return static_cast<T>(exchange_in_warp(value, distance));
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return __shfl_xor_sync(mask, value, lane ^ static_cast<int>(threadIdx.x % 32));
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ksweep::testing {

struct Schedule {
  bool reverse = false;
  int removed_barrier = -1;  ///< Each thread passes this one, counted from 0, without waiting.
};

/// Throws std::logic_error if threads wait for one that never comes.
void run_block(unsigned index, unsigned threads, const Schedule& schedule,
               const std::function<void()>& kernel);

}  // namespace ksweep::testing
