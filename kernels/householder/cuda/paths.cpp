#include "kernels/householder/cuda/paths.h"

#include <array>
#include <cmath>
#include <limits>

#include "kernels/householder/cuda/wy.h"

namespace ksweep::kernels::cuda {
namespace {

constexpr std::array fused_kernels{registers_path, shared_path, streamed_path};

StreamLayout stream_layout(const Shape& shape, const Gpu& gpu) {
  return {shape, 3 * gpu.multiprocessors};
}

/// A matrix that a block could take one reflector at a time gets panels that round about as little.
Index panel_width(const Shape& shape, const Gpu& gpu) {
  if (applies(shared_path, shape, gpu)) return 16;
  return shape.r <= 512 ? 64 : 128;
}

// The estimates are in cycles, for forward and backward. They are reasoned, not measured.

/// About 3 us.
constexpr double launch_cycles = 5000;

double multiply_adds(const Shape& shape) {
  // Moving an element costs about as much as four more columns.
  return static_cast<double>(shape.b * shape.d * shape.r) * static_cast<double>(shape.r + 4);
}

/// A fused kernel is bound by shared memory: about 9 accesses for each of d r^2, at 32 a cycle
/// once three blocks hide each other's latency.
double fused_cycles(const Shape& shape, const Gpu& gpu, Index blocks, std::size_t shared_bytes) {
  const Index in_turn = divide_up(blocks, gpu.multiprocessors);
  const Index resident = std::clamp<Index>(
      std::min(in_turn, gpu.shared_per_multiprocessor / static_cast<Index>(shared_bytes)), 1, 3);
  const double each = multiply_adds(shape) / static_cast<double>(blocks) * 9 / 32;
  return each * static_cast<double>(in_turn) * 3 / static_cast<double>(resident);
}

/// Its products do about 7 multiply-adds for each of d r^2, at 64 a cycle on every multiprocessor,
/// and it moves each element about 30 times, at 12 bytes a cycle. In each direction, inverting the
/// panels takes about 100 cycles for each column of one.
double wy_cycles(const Shape& shape, const Gpu& gpu) {
  const Index width = std::min(shape.r, panel_width(shape, gpu));
  const Index launches = 16 + (4 * divide_up(shape.r, width));
  const auto bytes = static_cast<double>(shape.b * shape.d * shape.r * shape.element_bytes);
  return (static_cast<double>(launches) * launch_cycles) + (200 * static_cast<double>(width)) +
         (((multiply_adds(shape) * 7 / 64) + (bytes * 30 / 12)) / gpu.multiprocessors);
}

double cycles(Index path, const Shape& shape, const Gpu& gpu) {
  if (!applies(path, shape, gpu)) return INFINITY;
  if (path == registers_path) return 0;
  if (path == shared_path) {
    const SharedLayout layout{shape};
    return (2 * launch_cycles) + fused_cycles(shape, gpu, layout.blocks, layout.shared_bytes);
  }
  // Its solve takes about as long as a launch, in each direction.
  const StreamLayout layout = stream_layout(shape, gpu);
  return ((layout.parts > 1 ? 6 : 4) * launch_cycles) +
         fused_cycles(shape, gpu, layout.blocks, layout.shared_bytes);
}

template <typename T>
void stream(Queue<T>& queue, Streamed<T> kernel, Direction direction) {
  std::shared_ptr<double> sums;
  if (kernel.layout.parts > 1) {
    const Index r = kernel.problem.r;
    sums = queue.template allocate<double>(kernel.layout.blocks * 2 * r * r);
    kernel.part_sums = sums.get();
    queue.launch(kernel, direction);
    kernel.has_sums = true;
  }
  queue.launch(kernel, direction);
}

}  // namespace

bool applies(Index path, const Shape& shape, const Gpu& gpu) {
  if (path >= best_path || path == wy_path) return true;
  if (path == fused_path)
    return std::ranges::any_of(fused_kernels, [&](Index one) { return applies(one, shape, gpu); });
  if (shape.b > std::numeric_limits<int>::max()) return false;
  if (path == registers_path)
    return shape.d <= RegisterLayout::most_rows && shape.r <= RegisterLayout::most_columns;
  if (path == shared_path) {
    return shape.d * shape.r < 1'000'000 &&
           std::cmp_less_equal(SharedLayout{shape}.shared_bytes, gpu.shared_per_block);
  }
  return path == streamed_path && shape.r <= StreamLayout::most_columns &&
         std::cmp_less_equal(stream_layout(shape, gpu).shared_bytes, gpu.shared_per_block);
}

Index choose_path(Index wanted, const Shape& shape, const Gpu& gpu) {
  if (wanted == wy_path) return panel_width(shape, gpu);
  if (wanted != best_path && wanted != fused_path) return wanted;
  const Index fused =
      std::ranges::min(fused_kernels, {}, [&](Index one) { return cycles(one, shape, gpu); });
  // The estimates are rough, and a fused kernel needs less memory.
  const bool will_do = cycles(fused, shape, gpu) <= 2 * wy_cycles(shape, gpu);
  return wanted == fused_path || will_do ? fused : panel_width(shape, gpu);
}

template <typename T>
void run(Queue<T>& queue, const Gpu& gpu, const Problem<T>& problem, Direction direction,
         Index path) {
  const Shape shape{problem.b, problem.d, problem.r, sizeof(T)};
  if (path == registers_path)
    return queue.launch(InRegisters<T>{problem, RegisterLayout{shape}}, direction);
  if (path == shared_path)
    return queue.launch(InSharedMemory<T>{problem, SharedLayout{shape}}, direction);
  // In the other paths no block sees all of a reflector before it must use a part.
  Problem<T> shrunk = problem;
  const auto factors = problem.has_tau() ? nullptr : queue.template allocate<T>(shape.b * shape.r);
  if (factors) queue.launch(Shrinking<T>{problem, ShrinkLayout{shape}, factors.get()}, direction);
  shrunk.shrink_factors = factors.get();
  if (path == streamed_path) return stream(queue, {shrunk, stream_layout(shape, gpu)}, direction);
  Wy<T> wy{queue, shrunk, path};
  direction == Direction::forward ? wy.forward() : wy.backward();
}

template void run(Queue<float>&, const Gpu&, const Problem<float>&, Direction, Index);
template void run(Queue<double>&, const Gpu&, const Problem<double>&, Direction, Index);

}  // namespace ksweep::kernels::cuda
