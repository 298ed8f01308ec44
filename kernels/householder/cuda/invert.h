#pragma once

#include "kernels/householder/cuda/layout.h"

namespace ksweep::kernels::cuda {

/// A warp that finds one column of a panel's N by substitution, in double. N is the inverse of
/// I + striu(V^T V) D in forward, and of I + stril(V^T V) D in backward.
///
/// The column lies in registers, with every 32nd row in the same lane. As soon as a row is final,
/// the whole warp takes it out of the others. The longest chain of dependent instructions thus
/// grows with the width, and not with its square, and no load is part of it.
template <typename T>
class Substitution {
 public:
  __device__ Substitution(const Inverting<T>& arguments, double* /*shared*/)
      : a_(arguments),
        width_(a_.layout.width),
        lane_(static_cast<int>(threadIdx.x) % 32),
        warp_((static_cast<Index>(blockIdx.x) * (block_threads / 32)) + (threadIdx.x / 32)),
        column_(static_cast<int>(warp_ % width_)) {}

  __device__ void forward() { solve<Direction::forward>(); }
  __device__ void backward() { solve<Direction::backward>(); }

 private:
  static constexpr int slots = InvertLayout::rows_per_lane;

  /// Forward goes up from the diagonal, and backward down. The rest of the column is zero.
  template <Direction direction>
  __device__ void solve() {
    if (warp_ >= a_.layout.columns) return;
    constexpr bool up = direction == Direction::forward;
    const Index panel = warp_ / width_;
    const double* const gram = a_.grams + (panel * a_.gram_stride);
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) rows_[slot] = row_of(slot) == column_ ? 1 : 0;
#pragma unroll
    for (int turn = 0; turn < slots; ++turn) {
      const int slot = up ? slots - 1 - turn : turn;
      const int low = up || column_ < 32 * slot ? 32 * slot : column_;
      const int end = up ? column_ + 1 : width_;
      const int high = end < 32 * (slot + 1) ? end : 32 * (slot + 1);
#pragma unroll 4
      for (int step = 0; step < high - low; ++step) {
        const int i = up ? high - 1 - step : low + step;
        eliminate<up>(i, rows_[slot], gram + (i * width_));
      }
    }
    T* const inverse = a_.inverses + (panel * width_ * width_);
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      if (row_of(slot) < width_)
        inverse[(row_of(slot) * width_) + column_] = static_cast<T>(rows_[slot]);
    }
  }

  /// Takes row i, which its lane holds in `value`, out of the rows that are not yet final.
  template <bool up>
  __device__ void eliminate(int i, double value, const double* gram_row) {
    const double step = gram_row[i] * __shfl_sync(0xFFFFFFFFU, value, i % 32);
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      const int row = row_of(slot);
      if (up ? row < i : row > i && row < width_) rows_[slot] -= gram_row[row] * step;
    }
  }

  [[nodiscard]] __device__ int row_of(int slot) const { return (32 * slot) + lane_; }

  const Inverting<T>& a_;
  int width_;
  int lane_;
  Index warp_;
  int column_;
  double rows_[slots]{};  // NOLINT(modernize-avoid-c-arrays): std::array is not for the device.
};

}  // namespace ksweep::kernels::cuda
