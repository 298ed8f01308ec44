// The fused kernels' own source, for every vector width and for CUDA, under the sanitizers.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

// clang-format off
#include "tests/support/host_block.h"
#include "kernels/householder/cuda/team.h"
// clang-format on

#include <algorithm>
#include "kernels/householder/cpu/reflections.h"

namespace ksweep::kernels {
namespace {

using Index = std::int64_t;
using Numbers = std::vector<double>;

struct Answer {
  Numbers q, dvectors, dtau;
};

/// Column by column in float64, keeping every intermediate for backward.
void add_reference(Index d, Index r, const double* a, const double* tau, const double* dq,
                   Answer& answer) {
  const auto v = [&](Index row, Index i) {
    return row > i ? a[(row * r) + i] : static_cast<double>(row == i);
  };
  const auto dot = [&](Index i, const Numbers& x) {
    double sum = 0;
    for (Index row = 0; row < d; ++row) sum += v(row, i) * x[row];
    return sum;
  };
  const auto reflected = [&](Index i, Numbers x) {
    const double step = tau[i] * dot(i, x);
    for (Index row = 0; row < d; ++row) x[row] -= step * v(row, i);
    return x;
  };
  const std::size_t base = answer.q.size();
  answer.q.resize(base + (d * r));
  answer.dvectors.resize(answer.q.size());
  answer.dtau.resize(answer.dtau.size() + r);
  for (Index j = 0; j < r; ++j) {
    std::vector<Numbers> x(r + 1, Numbers(d));
    x[r][j] = 1;
    for (Index i = r; i-- > 0;) x[i] = reflected(i, x[i + 1]);
    Numbers g(d);
    for (Index row = 0; row < d; ++row) {
      answer.q[base + (row * r) + j] = x[0][row];
      g[row] = dq[(row * r) + j];
    }
    for (Index i = 0; i < r; g = reflected(i++, g)) {
      const double z = dot(i, x[i + 1]);
      const double y = dot(i, g);
      answer.dtau[answer.dtau.size() - r + i] -= y * z;
      for (Index row = i + 1; row < d; ++row)
        answer.dvectors[base + (row * r) + i] -= tau[i] * ((z * g[row]) + (y * x[i + 1][row]));
    }
  }
}

template <typename T>
using Kernel = std::function<void(const Problem<T>&, Direction)>;

/// The largest error of any result. Whatever a kernel must not read, or must write, starts as NaN.
template <typename T>
double error_of(const Kernel<T>& kernel, Index b, Index d, Index r) {
  std::mt19937 engine(b + d + r);
  const auto draw = [&engine] { return static_cast<float>(std::normal_distribution{}(engine)); };
  Numbers a(b * d * r), dq(a.size()), tau(b * r, 1);
  for (Index n = 0; n < b * d * r; ++n) {
    const bool below = n / r % d > n % r;
    a[n] = below ? draw() : NAN;
    dq[n] = draw();
    if (below) tau[(n / (d * r) * r) + (n % r)] += a[n] * a[n];
  }
  for (double& factor : tau) factor = static_cast<float>(2 / factor);
  tau.back() = 0;
  Answer expected;
  for (Index m = 0; m < b; ++m)
    add_reference(d, r, &a[m * d * r], &tau[m * r], &dq[m * d * r], expected);

  const std::vector<T> own_a(a.begin(), a.end()), own_tau(tau.begin(), tau.end()),
      own_dq(dq.begin(), dq.end());
  std::vector<T> z(b * r * r, NAN), q(a.size(), NAN), dvectors(q), dtau(tau.size(), NAN);
  const Problem<T> problem{b,
                           d,
                           r,
                           {own_a.data(), d * r, r, 1},
                           {own_tau.data(), r, 0, 1},
                           {z.data(), r * r, r, 1},
                           {q.data(), d * r, r, 1},
                           {own_dq.data(), d * r, r, 1},
                           {dvectors.data(), d * r, r, 1},
                           {dtau.data(), r, 0, 1}};
  kernel(problem, Direction::forward);
  kernel(problem, Direction::backward);

  double worst = std::ranges::any_of(z, [](T value) { return std::isnan(value); }) ? INFINITY : 0;
  for (const auto& [actual, wanted] :
       {std::tie(q, expected.q), std::tie(dvectors, expected.dvectors),
        std::tie(dtau, expected.dtau)}) {
    const double scale = std::max({1.0, std::ranges::max(wanted), -std::ranges::min(wanted)});
    for (std::size_t n = 0; n < wanted.size(); ++n) {
      worst = std::isnan(actual[n]) ? INFINITY
                                    : std::max(worst, std::abs(actual[n] - wanted[n]) / scale);
    }
  }
  return worst;
}

template <typename T>
constexpr double tolerance = sizeof(T) == 4 ? 5e-6 : 1e-14;

template <typename T, int bytes>
void test_cpu() {
  struct alignas(bytes) Slot {
    std::array<T, bytes / sizeof(T)> lanes;
  };
  Slot poison{};
  poison.lanes.fill(NAN);
  for (const cpu::Lanes lanes : {cpu::Lanes::matrices, cpu::Lanes::rows}) {
    const Kernel<T> kernel = [&](const Problem<T>& problem, Direction direction) {
      std::vector<Slot> scratch(cpu::Kernels<T, bytes>::scratch_vectors(problem, lanes), poison);
      cpu::Kernels<T, bytes>::run(problem, direction, lanes, 0, problem.b, scratch.data());
    };
    for (const auto& [b, d, r] : {std::array<Index, 3>{1, 1, 1},
                                  {17, 2, 2},
                                  {16, 4, 4},
                                  {3, 16, 16},
                                  {2, 17, 17},
                                  {5, 33, 7},
                                  {9, 15, 11},
                                  {2, 100, 1},
                                  {1, 40, 35}}) {
      EXPECT_LT(error_of(kernel, b, d, r), tolerance<T>)
          << b << " x " << d << " x " << r << " in " << bytes << " bytes";
    }
  }
}

TEST(FusedOnCpu, IsRightAtEveryWidthAndInBothLayouts) {
  test_cpu<float, 16>();
  test_cpu<double, 32>();
  test_cpu<float, 64>();
}

template <typename T>
Kernel<T> on_host(testing::Schedule schedule, Direction sabotaged = Direction::forward) {
  return [=](const Problem<T>& problem, Direction direction) {
    const cuda::Layout layout =
        cuda::lay_out(static_cast<int>(problem.d), static_cast<int>(problem.r));
    for (unsigned block = 0; block * static_cast<Index>(layout.matrices()) < problem.b; ++block) {
      std::vector<T> shared(layout.shared_elements(), NAN);
      testing::run_block(block, cuda::block_threads,
                         {schedule.reverse, direction == sabotaged ? schedule.removed_barrier : -1},
                         [&] {
                           cuda::Team<T> team{problem, layout, shared.data()};
                           direction == Direction::forward ? team.forward() : team.backward();
                         });
    }
  };
}

TEST(FusedOnGpu, IsRightInBothOrdersOfItsThreads) {
  // Both sides of each change in the lanes to a column, and in the matrices to a block.
  for (const auto& [b, d, r] : {std::array<Index, 3>{257, 1, 1},
                                {65, 4, 4},
                                {3, 5, 5},
                                {33, 8, 3},
                                {2, 9, 9},
                                {2, 16, 16},
                                {2, 17, 2},
                                {1, 32, 32},
                                {2, 33, 17},
                                {1, 64, 5},
                                {9, 65, 1},
                                {1, 130, 9}}) {
    EXPECT_LT(error_of(on_host<float>({.reverse = false}), b, d, r), tolerance<float>)
        << d << " x " << r;
    EXPECT_LT(error_of(on_host<double>({.reverse = true}), b, d, r), tolerance<double>)
        << d << " x " << r;
  }
}

TEST(FusedOnGpu, NoBarrierCanBeRemovedUnnoticed) {
  for (const auto& [direction, barriers] :
       {std::pair{Direction::forward, 2}, {Direction::backward, 3}}) {
    for (int barrier = 0; barrier <= barriers; ++barrier) {
      const double worst =
          std::max(error_of(on_host<float>({false, barrier}, direction), 1, 20, 17),
                   error_of(on_host<float>({true, barrier}, direction), 1, 20, 17));
      EXPECT_EQ(worst > tolerance<float>, barrier < barriers) << barrier;
    }
  }
}

TEST(FusedOnGpu, AnOverrunOfSharedMemoryWouldBeCaught) {
  const auto overrun = [] {
    std::vector<float> shared(cuda::block_threads - 1);
    testing::run_block(0, cuda::block_threads, {},
                       [data = shared.data()] { data[threadIdx.x] = 1; });
  };
  EXPECT_DEATH(overrun(), "heap-buffer-overflow");
}

}  // namespace
}  // namespace ksweep::kernels
