#pragma once

// The fused kernels, as headers so that the tests can run this very source on the host.

#include "kernels/householder/cuda/invert.h"
#include "kernels/householder/cuda/registers.h"
#include "kernels/householder/cuda/shrink.h"
#include "kernels/householder/cuda/stream.h"
#include "kernels/householder/cuda/team.h"

namespace ksweep::kernels::cuda {

template <typename T>
__device__ Row<T> thread_for(const InRegisters<T>&);
template <typename T>
__device__ Team<T> thread_for(const InSharedMemory<T>&);
template <typename T>
__device__ Stream<T> thread_for(const Streamed<T>&);
template <typename T>
__device__ Substitution<T> thread_for(const Inverting<T>&);
template <typename T>
__device__ ShrinkFinder<T> thread_for(const Shrinking<T>&);

/// All that one thread does.
template <Direction direction, typename Arguments>
__device__ void run_thread(const Arguments& arguments, double* shared) {
  decltype(thread_for(arguments)) thread{arguments, shared};
  if constexpr (direction == Direction::forward) {
    thread.forward();
  } else {
    thread.backward();
  }
}

}  // namespace ksweep::kernels::cuda
