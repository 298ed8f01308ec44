// The CUDA kernels' own source and the order of their launches, on the host under the sanitizers.

#include <gtest/gtest.h>

#include <cmath>

// clang-format off
#include "tests/support/host_block.h"
#include "kernels/householder/cuda/fused.h"
// clang-format on

#include "kernels/householder/cuda/paths.h"
#include "kernels/householder/cuda/wy.h"
#include "tests/support/householder_errors.h"

namespace ksweep::kernels::cuda {
namespace {

using testing::errors_of;
using testing::householder_tolerance;
using testing::HouseholderKernel;
using testing::Schedule;

constexpr Gpu h100{132, 227 << 10, 228 << 10};
/// Too small to split a batch of two or more.
constexpr Gpu tiny_gpu{1, 64 << 10, 64 << 10};

template <typename T>
class HostQueue final : public Queue<T> {
 public:
  explicit HostQueue(Schedule schedule) : schedule_(schedule) {}

  /// All ones is NaN in either precision.
  std::shared_ptr<void> allocate_bytes(Index bytes) override {
    const auto owner = std::make_shared<std::vector<unsigned char>>(bytes, 0xFF);
    return {owner, owner->data()};
  }

  void multiply(const View<T>& out, const View<T>& left, const View<T>& right, int keep) override {
    ASSERT_EQ(std::tuple(left.batch, left.rows, left.columns, right.columns),
              std::tuple(out.batch, out.rows, right.rows, out.columns));
    for (Index n = 0; n < out.batch * out.rows * out.columns; ++n) {
      const auto [m, i, j] = Position{n, out.rows, out.columns};
      T sum = 0;
      for (Index k = 0; k < left.columns; ++k) sum += left.at(m, i, k) * right.at(m, k, j);
      out.at(m, i, j) = keep == 0 ? sum : out.at(m, i, j) + sum;
    }
  }

  void launch(const Fused<T>& kernel, Direction direction) override {
    std::visit([&](const auto& arguments) { run_blocks(arguments, direction); }, kernel);
  }

  void launch(const Step<T>& step) override {
    std::visit(
        [this](const auto& one) {
          for (Index n = 0; n < one.count(); ++n) one(schedule_.reverse ? one.count() - 1 - n : n);
        },
        step);
  }

 private:
  void run_blocks(const auto& arguments, Direction direction) {
    for (unsigned block = 0; block < arguments.layout.blocks; ++block) {
      const auto memory = allocate_bytes(static_cast<Index>(arguments.layout.shared_bytes));
      auto* const shared = static_cast<double*>(memory.get());
      testing::run_block(block, block_threads, schedule_, [&] {
        direction == Direction::forward ? run_thread<Direction::forward>(arguments, shared)
                                        : run_thread<Direction::backward>(arguments, shared);
      });
    }
  }

  Schedule schedule_;
};

template <typename T>
HouseholderKernel<T> on_host(Index path, Schedule schedule = {},
                             Direction sabotaged = Direction::forward) {
  return [=](const Problem<T>& problem, Direction direction) {
    HostQueue<T> queue{{schedule.reverse, direction == sabotaged ? schedule.removed_barrier : -1}};
    const Shape shape{problem.b, problem.d, problem.r, sizeof(T)};
    ASSERT_TRUE(applies(path, shape, h100));
    run(queue, path == streamed_path ? tiny_gpu : h100, problem, direction,
        choose_path(path, shape, h100));
  };
}

/// In both orders of the threads, both precisions, and with and without tau.
void expect_right(Index path, const std::vector<std::array<Index, 3>>& shapes) {
  bool has_tau = true;
  for (const auto& [b, d, r] : shapes) {
    EXPECT_LT(errors_of(on_host<float>(path), {b, d, r, has_tau}).worst,
              householder_tolerance<float>)
        << b << " x " << d << " x " << r;
    has_tau = !has_tau;
    EXPECT_LT(errors_of(on_host<double>(path, {.reverse = true}), {b, d, r, has_tau, true}).worst,
              householder_tolerance<double>)
        << b << " x " << d << " x " << r;
  }
}

TEST(GpuKernels, AreRightInRegisters) {
  expect_right(
      registers_path,
      {{257, 1, 1}, {3, 3, 3}, {65, 4, 4}, {3, 5, 2}, {17, 16, 8}, {2, 17, 7}, {9, 32, 1}});
}

TEST(GpuKernels, AreRightInSharedMemory) {
  // Both sides of each change in the lanes to a column, and in the matrices to a block.
  expect_right(shared_path, {{257, 1, 1},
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
                             {1, 130, 9}});
}

TEST(GpuKernels, AreRightWhenStreamedByOneBlockOrSeveral) {
  EXPECT_EQ(StreamLayout({1, 900, 32, 4}, 3).parts, 3);
  expect_right(streamed_path,
               {{2, 1, 1}, {2, 32, 32}, {2, 700, 5}, {1, 900, 32}, {1, 5000, 1}, {1, 333, 17}});
}

TEST(GpuKernels, AreRightInPanels) {
  for (const Index width : {1, 7, 32})
    expect_right(width, {{2, 1, 1}, {2, 14, 14}, {3, 20, 9}, {1, 70, 33}, {2, 300, 3}});
  const auto in_blocks = [](const Problem<double>& problem, Direction direction) {
    HostQueue<double> queue{{}};
    Wy<double> wy{queue, problem, 4, 10};
    direction == Direction::forward ? wy.forward() : wy.backward();
  };
  EXPECT_LT(errors_of<double>(in_blocks, {2, 30, 27}).worst, householder_tolerance<double>);
}

TEST(GpuKernels, InvertPanelsThatTakeSeveralRowsInEachLane) {
  expect_right(33, {{2, 40, 33}});
  expect_right(200, {{1, 130, 129}});
}

TEST(GpuKernels, LoseLittleOnNearlyParallelReflectors) {
  const auto error = [](Index path, Index d, Index r) {
    return errors_of(on_host<float>(path), {2, d, r, false, false, 100}).q;
  };
  EXPECT_LT(error(streamed_path, 100, 32), 1e-6);
  EXPECT_LT(error(wy_path, 64, 64), 1e-6);
  EXPECT_LT(error(128, 160, 160), 5e-6);
}

TEST(GpuKernels, ShrinkReflectorsWhoseNormsWouldOverflow) {
  for (const auto& [path, d, r] : {std::array<Index, 3>{registers_path, 9, 1},
                                   {shared_path, 40, 1},
                                   {streamed_path, 1100, 1},
                                   {wy_path, 20, 1}}) {
    for (const double size : {1e20, 1e37})
      EXPECT_LT(errors_of(on_host<float>(path), {2, d, r, false, false, size}).worst,
                householder_tolerance<float>)
          << path;
  }
}

TEST(GpuKernels, NoBarrierCanBeRemovedUnnoticed) {
  struct Needed {
    Index path;
    Direction direction;
    testing::HouseholderCase shape;
    int barriers;
  };
  // Streaming takes two tiles twice here. The barrier after the last has nothing to protect.
  for (const auto& [path, direction, shape, barriers] :
       {Needed{shared_path, Direction::forward, {1, 20, 17, false}, 2},
        {shared_path, Direction::backward, {1, 20, 17}, 3},
        {streamed_path, Direction::forward, {2, 300, 9, false}, 9},
        {streamed_path, Direction::backward, {2, 300, 9}, 9}}) {
    for (int barrier = 0; barrier <= barriers; ++barrier) {
      const double worst =
          std::max(errors_of(on_host<float>(path, {false, barrier}, direction), shape).worst,
                   errors_of(on_host<float>(path, {true, barrier}, direction), shape).worst);
      EXPECT_EQ(worst > householder_tolerance<float>, barrier < barriers)
          << path << ": " << barrier;
    }
  }
}

TEST(GpuKernels, AnOverrunOfSharedMemoryWouldBeCaught) {
  const auto overrun = [] {
    std::vector<float> shared(block_threads - 1);
    testing::run_block(0, block_threads, {}, [data = shared.data()] { data[threadIdx.x] = 1; });
  };
  EXPECT_DEATH(overrun(), "heap-buffer-overflow");
}

TEST(GpuPaths, AreChosenByOccupancyAndWork) {
  for (const auto& [b, d, r, path] : {std::array<Index, 4>{2048, 16, 8, registers_path},
                                      {512, 32, 32, shared_path},
                                      {1, 64, 16, shared_path},
                                      // It fits, but would keep one multiprocessor busy.
                                      {1, 3000, 8, streamed_path},
                                      {1, 32768, 16, streamed_path},
                                      {1, 116, 116, 16},
                                      {32, 64, 64, shared_path},
                                      {1, 2048, 128, 64},
                                      {1, 1024, 1024, 128}}) {
    EXPECT_EQ(choose_path(best_path, {b, d, r, 4}, h100), path) << b << " x " << d << " x " << r;
  }
  EXPECT_TRUE(applies(shared_path, {1, 3000, 8, 4}, h100));
  EXPECT_TRUE(applies(fused_path, {1, 1 << 20, 32, 8}, tiny_gpu));
  EXPECT_FALSE(applies(fused_path, {1, 4096, 33, 4}, h100));
}

}  // namespace
}  // namespace ksweep::kernels::cuda
