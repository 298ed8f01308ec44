// The CPU kernels' own source, as portable code of every vector width, under the sanitizers.

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/householder/cpu/panels.h"
#include "kernels/householder/cpu/reflections.h"
#include "tests/support/householder_errors.h"

namespace ksweep::kernels::cpu {
namespace {

using testing::errors_of;
using testing::HouseholderKernel;

template <typename T, int bytes>
auto poisoned(Index size) {
  struct alignas(bytes) Slot {
    std::array<T, bytes / sizeof(T)> lanes;
  };
  Slot poison{};
  poison.lanes.fill(NAN);
  return std::vector(size / bytes, poison);
}

/// Each task gets new scratch memory, as if on a thread of its own.
template <typename T, int bytes>
void run_panels(const Problem<T>& problem, Direction direction) {
  using Kernel = PanelKernel<T, bytes>;
  for (Index matrix = 0; matrix < problem.b; ++matrix) {
    auto shared = poisoned<T, bytes>(Kernel::matrix_bytes(problem, direction));
    for (int step = 0; step < Kernel::steps(direction); ++step) {
      for (Index n = 0; n < Kernel::tasks(problem); ++n) {
        auto own = poisoned<T, bytes>(Kernel::thread_bytes(problem));
        Kernel::run(problem, direction, matrix, step, n, {shared.data(), own.data()});
      }
    }
  }
}

template <typename T, int bytes>
HouseholderKernel<T> kernel_with(Lanes lanes) {
  if (lanes == Lanes::columns) return run_panels<T, bytes>;
  return [lanes](const Problem<T>& problem, Direction direction) {
    using Kernel = ReflectionKernel<T, bytes>;
    auto scratch = poisoned<T, bytes>(Kernel::scratch_bytes(problem, direction, lanes));
    Kernel::run(problem, direction, lanes, 0, problem.b, scratch.data());
  };
}

template <typename T, int bytes>
void test_width() {
  const std::vector<std::array<Index, 3>> shapes{
      {1, 1, 1},    {17, 2, 2},  {33, 3, 3}, {16, 4, 4}, {3, 16, 16}, {2, 17, 17}, {5, 33, 7},
      {17, 15, 14}, {2, 100, 1}, {2, 64, 2}, {1, 48, 3}, {1, 40, 35}, {2, 64, 64}, {1, 201, 41}};
  for (const Lanes lanes : {Lanes::matrices, Lanes::rows, Lanes::columns}) {
    for (const auto& [b, d, r] : shapes) {
      for (const int variant : {0, 1, 2}) {
        const auto errors =
            errors_of(kernel_with<T, bytes>(lanes), {b, d, r, variant == 0, variant == 2});
        EXPECT_LT(errors.worst, testing::householder_tolerance<T>)
            << b << " x " << d << " x " << r << ", lanes " << static_cast<int>(lanes)
            << ", variant " << variant;
      }
    }
  }
  // Past the rows that one product takes, in both directions.
  EXPECT_LT(errors_of<T>(run_panels<T, bytes>, {1, 230, 170, false}).worst,
            testing::householder_tolerance<T>);
}

TEST(CpuKernels, AreRightIn16Bytes) { test_width<double, 16>(); }

TEST(CpuKernels, AreRightIn32Bytes) { test_width<float, 32>(); }

TEST(CpuKernels, AreRightIn64Bytes) {
  test_width<float, 64>();
  test_width<double, 64>();
}

TEST(CpuKernels, PanelsLoseNothingOnNearlyParallelReflectors) {
  const testing::HouseholderCase parallel{
      .b = 4, .d = 64, .r = 64, .has_tau = false, .common = 100};
  EXPECT_LT(errors_of<float>(run_panels<float, 32>, parallel).q, 1e-6);
  EXPECT_LT(errors_of<float>(run_panels<float, 64>, parallel).q, 1e-6);
}

}  // namespace
}  // namespace ksweep::kernels::cpu
