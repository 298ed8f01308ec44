// The exponential's CPU and CUDA kernels from their own source, on the host under the sanitizers.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

// clang-format off
#include "tests/support/host_block.h"
#include "kernels/matrix_exp/cuda/in_block.h"
#include "kernels/matrix_exp/cuda/in_thread.h"
// clang-format on

#include "kernels/matrix_exp/cpu/algebra.h"

namespace ksweep::kernels::exponential {
namespace {

using Square = std::vector<long double>;
template <typename T>
using Kernel = std::function<void(const Problem<T>&)>;

Square product(const Square& a, const Square& b, Index d) {
  Square c(d * d);
  for (Index n = 0; n < d * d * d; ++n)
    c[n / d] += a[(n / d / d * d) + (n % d)] * b[(n % d * d) + (n / d % d)];
  return c;
}

/// exp(a), and its derivative in the direction e, by the plain series and squarings.
std::pair<Square, Square> reference(Square a, const Square& e, Index d) {
  constexpr int squarings = 9;
  for (long double& element : a) element = std::ldexp(element, -squarings);
  Square term(d * d), d_term(d * d);
  for (Index i = 0; i < d; ++i) term[(i * d) + i] = 1;
  Square x = term, dx = d_term;
  const auto mean = [d](const Square& p, const Square& q, const Square& r, const Square& s,
                        int count) {
    Square sum = product(p, q, d);
    std::ranges::transform(sum, product(r, s, d), sum.begin(),
                           [count](auto u, auto v) { return (u + v) / count; });
    return sum;
  };
  for (int power = 1; power <= 14; ++power) {
    d_term = mean(d_term, a, term, e, power);
    term = product(term, a, d);
    for (Index n = 0; n < d * d; ++n) {
      x[n] += term[n] /= power;
      dx[n] += d_term[n];
    }
  }
  for (int k = 0; k < squarings; ++k) {
    dx = mean(x, dx, dx, x, 2);
    x = product(x, x, d);
  }
  return {x, dx};
}

/// The largest error of any matrix's result or derivative, as a share of its largest element. The
/// matrices' norms differ, and whatever a kernel must write starts as NaN.
template <typename T>
double error_of(const Kernel<T>& kernel, Index b, Index d, int stages = 0) {
  std::mt19937 engine(b + d);
  std::normal_distribution<T> normal;
  std::vector<T> a(b * d * d), e(a), x(a.size(), NAN), dx(x);
  for (Index n = 0; n < b * d * d; ++n) {
    a[n] = normal(engine) * std::array<T, 4>{4, 0, 1e-3, 1}.at(n / (d * d) % 4) / std::sqrt(T(d));
    e[n] = normal(engine);
  }
  const Index saved_elements = ((stages * (d + diagonal_rows)) + 1) * pitch_of(d);
  std::vector<T> saved(b * saved_elements, NAN);
  Problem<T> problem{b,
                     d,
                     {a.data(), d * d, d, 1},
                     {},
                     {x.data(), d * d, d, 1},
                     {saved.data(), saved_elements, pitch_of(d), 1},
                     stages};
  kernel(problem);
  problem.direction = {e.data(), d * d, d, 1};
  problem.result = {dx.data(), d * d, 1, d};
  kernel(problem);

  double worst = 0;
  for (Index first = 0; first < b * d * d; first += d * d) {
    const auto own = [&](const std::vector<T>& all) {
      return Square(all.begin() + first, all.begin() + first + (d * d));
    };
    const auto [wanted, wanted_dx] = reference(own(a), own(e), d);
    const auto size = [](const Square& of) {
      return std::max(std::ranges::max(of), -std::ranges::min(of));
    };
    for (Index n = 0; n < d * d; ++n) {
      const long double error =
          (std::abs(x[first + n] - wanted[n]) / size(wanted)) +
          (std::abs(dx[first + (n % d * d) + (n / d)] - wanted_dx[n]) / size(wanted_dx));
      worst = std::isnan(error) ? INFINITY : std::max(worst, static_cast<double>(error));
    }
  }
  return worst;
}

template <typename T>
constexpr double tolerance = 24 * std::numeric_limits<T>::epsilon();

template <typename T, int bytes>
Kernel<T> on_cpu(Path path) {
  return [path](const Problem<T>& problem) {
    std::vector<T> scratch(CpuKernel<T, bytes>::scratch_bytes(problem, path) / sizeof(T), NAN);
    CpuKernel<T, bytes>::run(problem, path, 0, problem.b, scratch.data());
  };
}

template <typename T>
Kernel<T> on_gpu(Path path, testing::Schedule schedule = {}) {
  return [=](const Problem<T>& problem) {
    const cuda::ExponentialLaunch<T> launch = cuda::plan_launch(problem, path);
    for (unsigned block = 0; block < launch.blocks; ++block) {
      std::vector<unsigned char> shared(launch.shared_bytes, 0xFF);
      testing::run_block(block, launch.threads, schedule, [&] {
        std::visit(
            [&](const auto& arguments) {
              exponentiate_thread(arguments, reinterpret_cast<double*>(shared.data()));
            },
            launch.kernel);
      });
    }
  };
}

TEST(ExponentialKernels, AreRightOnTheCpuAtEveryEdgeOfATile) {
  for (const Index d : {1, 2, 3, 4, 5, 7, 9}) {
    EXPECT_LT(error_of(on_cpu<float, 32>(Path::lanes), 11, d), tolerance<float>) << d;
    EXPECT_LT(error_of(on_cpu<double, 16>(Path::lanes), 5, d), tolerance<double>) << d;
  }
  for (const Index d : {1, 5, 8, 13, 16, 17, 25}) {
    EXPECT_LT(error_of(on_cpu<float, 32>(Path::tiles), 4, d), tolerance<float>) << d;
    EXPECT_LT(error_of(on_cpu<double, 16>(Path::tiles), 4, d), tolerance<double>) << d;
  }
}

TEST(ExponentialKernels, DeriveFromAnyNumberOfSavedStages) {
  for (const int stages : {1, 2, 3, 12})
    EXPECT_LT(error_of(on_cpu<float, 32>(Path::tiles), 4, 11, stages), tolerance<float>) << stages;
}

TEST(ExponentialKernels, AreRightOnTheGpuInBothOrdersOfTheThreads) {
  for (const Index d : {2, 3, 4})
    EXPECT_LT(error_of(on_gpu<float>(Path::registers), 67, d), tolerance<float>) << d;
  for (const Index d : {2, 3})
    EXPECT_LT(error_of(on_gpu<double>(Path::registers), 5, d), tolerance<double>) << d;
  for (const Index d : {1, 5, 12, 33}) {
    EXPECT_LT(error_of(on_gpu<float>(Path::shared), 2, d), tolerance<float>) << d;
    EXPECT_LT(error_of(on_gpu<double>(Path::shared, {.reverse = true}), 1, d), tolerance<double>)
        << d;
  }
}

TEST(ExponentialKernels, AMissingBarrierWouldBeCaught) {
  // Some barriers part steps in which each thread keeps to its own elements, and their
  // loss changes nothing.
  int caught = 0;
  for (int barrier = 0; barrier < 10; ++barrier) {
    try {
      const auto kernel = on_gpu<float>(Path::shared, {.removed_barrier = barrier});
      caught += error_of(kernel, 1, 12) < tolerance<float> ? 0 : 1;
    } catch (const std::logic_error&) {  // The threads disagree on the number of squarings.
      ++caught;
    }
  }
  EXPECT_GE(caught, 3);
}

TEST(ExponentialKernels, TakeOnlyWhatFitsTheGpu) {
  constexpr cuda::Gpu h100{132, 227 << 10, 228 << 10};
  EXPECT_TRUE(cuda::applies(Path::shared, 64, 4, h100));
  EXPECT_FALSE(cuda::applies(Path::shared, 64, 8, h100));
  EXPECT_FALSE(cuda::applies(Path::registers, 4, 8, h100));
  const Problem<float> largest{.b = 1, .d = cuda::largest_in_block};
  EXPECT_LE(cuda::plan_launch(largest, Path::shared).threads, cuda::most_exponential_threads);
}

}  // namespace
}  // namespace ksweep::kernels::exponential
