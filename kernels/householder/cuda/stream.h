#pragma once

#include "kernels/householder/cuda/layout.h"

namespace ksweep::kernels::cuda {

/// A block that takes some rows of a tall matrix, a tile at a time. One pass sums V^T V and V^T dQ.
/// Z, Y and W of problem.h follow from those, in double, and a second pass writes the result.
template <typename T>
class Stream {
 public:
  __device__ Stream(const Streamed<T>& arguments, double* shared)
      : a_(arguments),
        p_(arguments.problem),
        r_(static_cast<int>(p_.r)),
        entries_(r_ * r_),
        matrix_(blockIdx.x / a_.layout.parts),
        gram_(shared),
        y_(gram_ + (a_.layout.groups * entries_)),
        z_(y_ + (a_.layout.groups * entries_)),
        tau_(z_ + entries_),
        by_v_(reinterpret_cast<T*>(tau_ + r_)),
        by_dq_(by_v_ + entries_),
        v_(by_dq_ + entries_),
        dq_(v_ + (a_.layout.tile_rows * (r_ | 1))) {}

  __device__ void forward() {
    if (!find_coefficients<Direction::forward>()) return;
    each(entries_, [&](int n) { by_v_[n] = static_cast<T>(-tau_[n / r_] * z_[n]); });
    for_tiles<Direction::forward>([&](Index first, int rows) {
      each(rows * r_, [&](int n) {
        const Index row = first + (n / r_);
        const int j = n % r_;
        p_.q(matrix_, row, j) = static_cast<T>(row == j) + combine(v_, n / r_, by_v_, j, 0, j + 1);
      });
    });
  }

  __device__ void backward() {
    if (!find_coefficients<Direction::backward>()) return;
    each(entries_, [&](int n) { couple(n / r_, n % r_); });
    for_tiles<Direction::backward>([&](Index first, int rows) {
      each(rows * r_, [&](int n) {
        const Index row = first + (n / r_);
        const int i = n % r_;
        T sum = combine(dq_, n / r_, by_dq_, i, i, r_) + combine(v_, n / r_, by_v_, i, 0, r_);
        if (row < r_) sum += static_cast<T>(y_[(i * r_) + row]);
        p_.dvectors(matrix_, row, i) =
            row > i ? static_cast<T>(-tau_[i]) * sum * p_.shrink_factor(matrix_, i) : 0;
      });
    });
  }

 private:
  template <typename Action>
  __device__ static void each(int count, const Action& action) {
    for (int n = static_cast<int>(threadIdx.x); n < count; n += block_threads) action(n);
  }

  /// This block's tiles are every so many. The first barrier also shows what was written before.
  template <Direction direction, typename Action>
  __device__ void for_tiles(const Action& action) {
    const Index tile = a_.layout.tile_rows;
    for (Index first = blockIdx.x % a_.layout.parts * tile; first < p_.d;
         first += a_.layout.parts * tile) {
      const int rows = static_cast<int>(p_.d - first < tile ? p_.d - first : tile);
      each(rows * r_, [&](int n) {
        const int row = n / r_;
        const int j = n % r_;
        v_[(row * (r_ | 1)) + j] = p_.v(matrix_, first + row, j);
        if (direction == Direction::backward)
          dq_[(row * (r_ | 1)) + j] = p_.dq(matrix_, first + row, j);
      });
      __syncthreads();
      action(first, rows);
      __syncthreads();
    }
  }

  /// A row of a tile times column j of `by`, over the columns from `first` up to `last`.
  __device__ T combine(const T* tile, int row, const T* by, int j, int first, int last) const {
    T sum = 0;
    for (int k = first; k < last; ++k) sum += tile[(row * (r_ | 1)) + k] * by[(k * r_) + j];
    return sum;
  }

  /// Column i of V with column k of a tile, over a group's rows. Short runs in T round little, and
  /// spare a GPU whose doubles are slow.
  __device__ double dot(int i, const T* tile, int k, int row, int rows) const {
    double sum = 0;
    while (row < rows) {
      T run = 0;
      for (int n = 0; n < 8 && row < rows; ++n, row += a_.layout.groups)
        run += v_[(row * (r_ | 1)) + i] * tile[(row * (r_ | 1)) + k];
      sum += run;
    }
    return sum;
  }

  /// The upper triangles, into each group's own square of `gram_` and of `y_`.
  template <Direction direction>
  __device__ void sum_own_rows() {
    const int slots = a_.layout.groups * entries_;
    each(slots, [&](int n) { gram_[n] = y_[n] = 0; });
    for_tiles<direction>([&](Index /*first*/, int rows) {
      each(slots, [&](int n) {
        const int i = n % entries_ / r_;
        const int k = n % r_;
        if (i > k) return;
        gram_[n] += dot(i, v_, k, n / entries_, rows);
        if (direction == Direction::backward) y_[n] += dot(i, dq_, k, n / entries_, rows);
      });
    });
  }

  /// Adds up `count` squares, which lie `stride` apart. `to` may be the first.
  __device__ void add_squares(double* to, const double* from, int count, int stride) const {
    each(entries_, [&](int n) {
      double sum = 0;
      for (int k = 0; k < count; ++k) sum += from[(k * stride) + n];
      to[n] = sum;
    });
  }

  /// Leaves tau, Z and Y, unless this is the first of two launches.
  template <Direction direction>
  __device__ bool find_coefficients() {
    const int parts = a_.layout.parts;
    if (a_.has_sums) {
      const double* const sums = a_.part_sums + (matrix_ * parts * 2 * entries_);
      add_squares(gram_, sums, parts, 2 * entries_);
      add_squares(y_, sums + entries_, parts, 2 * entries_);
    } else {
      sum_own_rows<direction>();
      double* const own = parts > 1 ? a_.part_sums + (blockIdx.x * 2 * entries_) : gram_;
      add_squares(own, gram_, a_.layout.groups, entries_);
      add_squares(parts > 1 ? own + entries_ : y_, y_, a_.layout.groups, entries_);
      if (parts > 1) return false;
    }
    each(entries_, [&](int n) {
      const int i = n / r_;
      z_[n] = p_.v(matrix_, n % r_, i);
      if (i == n % r_) tau_[i] = p_.has_tau() ? p_.tau(matrix_, 0, i) : 2 / gram_[n];
    });
    __syncthreads();
    each(r_, [&](int j) { solve_column<direction>(j); });
    __syncthreads();
    return true;
  }

  template <Direction direction>
  __device__ void solve_column(int j) {
    for (int k = j; k > 0; --k) {
      const double step = tau_[k] * z_[(k * r_) + j];
      for (int i = 0; i < k; ++i) z_[(i * r_) + j] -= gram_[(i * r_) + k] * step;
    }
    for (int k = 0; direction == Direction::backward && k < j; ++k) {
      const double step = tau_[k] * y_[(k * r_) + j];
      for (int i = k + 1; i <= j; ++i) y_[(i * r_) + j] -= gram_[(k * r_) + i] * step;
    }
  }

  /// One element each of Z^T and of -D W.
  __device__ void couple(int k, int i) {
    const int low = k < i ? k : i;
    const int high = k < i ? i : k;
    double sum = 0;
    for (int j = high; j < r_; ++j) sum += y_[(low * r_) + j] * z_[(high * r_) + j];
    const bool is_dtau = k == i && p_.has_tau();
    if (is_dtau && blockIdx.x % a_.layout.parts == 0) p_.dtau(matrix_, 0, i) = static_cast<T>(-sum);
    by_v_[(k * r_) + i] = is_dtau ? 0 : static_cast<T>(-tau_[k] * sum);
    by_dq_[(k * r_) + i] = static_cast<T>(z_[(i * r_) + k]);
  }

  const Streamed<T>& a_;
  const Problem<T>& p_;
  int r_;
  int entries_;
  Index matrix_;
  double* gram_;
  double* y_;
  double* z_;
  double* tau_;
  T* by_v_;  ///< What multiplies the tile of V, and the tile of dQ.
  T* by_dq_;
  T* v_;
  T* dq_;
};

}  // namespace ksweep::kernels::cuda
