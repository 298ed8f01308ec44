#pragma once

#include "kernels/householder/cuda/layout.h"
#include "kernels/householder/cuda/warp.h"

namespace ksweep::kernels::cuda {

/// The threads that share a matrix, which lies in shared memory by columns. Each group of lanes
/// within a warp takes a column, and each lane keeps to its own rows of it.
///
/// Every thread of the block makes every barrier and every shuffle, whether it has work or not.
template <typename T>
class Team {
 public:
  __device__ Team(const InSharedMemory<T>& arguments, double* shared)
      : p_(arguments.problem),
        layout_(arguments.layout),
        d_(static_cast<int>(p_.d)),
        r_(static_cast<int>(p_.r)),
        rank_(static_cast<int>(threadIdx.x) % layout_.team),
        matrix_((static_cast<Index>(blockIdx.x) * (block_threads / layout_.team)) +
                (threadIdx.x / layout_.team)),
        v_(reinterpret_cast<T*>(shared) + (threadIdx.x / layout_.team * layout_.elements)),
        work_(v_ + (r_ * layout_.pitch)),
        tau_(work_ + (r_ * layout_.pitch)),
        shrink_(tau_ + r_),
        diagonal_(shrink_ + r_),
        z_(diagonal_ + r_),
        y_(z_ + (r_ * (r_ | 1))) {}

  __device__ void forward() {
    load_reflectors();
    each(d_, r_, [&](int row, int j) { work(row, j) = row == j ? 1 : 0; });
    __syncthreads();
    reflect<Direction::forward>(z_);
    __syncthreads();
    each(d_, r_, [&](int row, int j) { p_.q(matrix_, row, j) = work(row, j); });
    each(r_, r_, [&](int i, int j) { p_.saved(matrix_, i, j) = i <= j ? square(z_, i, j) : 0; });
  }

  /// The sums over columns are the products of problem.h, in which an element needs no other
  /// thread.
  __device__ void backward() {
    load_reflectors();
    load_gradient();
    each(r_, r_, [&](int i, int j) { square(z_, i, j) = p_.saved(matrix_, i, j); });
    __syncthreads();
    reflect<Direction::backward>(y_);
    __syncthreads();
    load_gradient();
    // W takes the lower triangle of Z, which nothing here reads.
    each(r_, r_, [&](int i, int k) {
      if (k > i) return;
      T sum = 0;
      for (int j = i; j < r_; ++j) sum += square(y_, k, j) * square(z_, i, j);
      const bool is_dtau = k == i && p_.has_tau();
      if (is_dtau) p_.dtau(matrix_, 0, i) = -sum;
      (k == i ? diagonal_[i] : square(z_, i, k)) = is_dtau ? 0 : sum;
    });
    __syncthreads();
    each(d_, r_,
         [&](int row, int i) { p_.dvectors(matrix_, row, i) = row > i ? gradient(row, i) : 0; });
  }

 private:
  [[nodiscard]] __device__ T& v(int row, int i) const { return v_[(i * layout_.pitch) + row]; }
  [[nodiscard]] __device__ T& work(int row, int j) const {
    return work_[(j * layout_.pitch) + row];
  }
  [[nodiscard]] __device__ T& square(T* matrix, int i, int j) const {
    return matrix[(i * (r_ | 1)) + j];
  }

  /// Neighbouring threads take neighbours in a row, so that global memory is coalesced.
  template <typename Action>
  __device__ void each(int rows, int columns, const Action& action) const {
    if (matrix_ >= p_.b) return;
    for (int n = rank_; n < rows * columns; n += layout_.team) action(n / columns, n % columns);
  }

  __device__ void load_reflectors() {
    if (p_.has_tau()) {
      each(d_, r_, [&](int row, int i) { v(row, i) = p_.v(matrix_, row, i); });
      each(1, r_, [&](int /*row*/, int i) {
        tau_[i] = p_.tau(matrix_, 0, i);
        shrink_[i] = 1;
      });
      return;
    }
    // A group of lanes reads its column twice, which needs no barrier.
    const int lanes = layout_.lanes;
    for (int first = 0; first < r_; first += layout_.team / lanes) {
      const int i = first + (rank_ / lanes);
      const int start = matrix_ < p_.b && i < r_ ? rank_ % lanes : d_;
      const T factor =
          shrink_factor_for(largest_over(lanes, largest_in(p_, matrix_, i, start, lanes)));
      T norm = 0;
      for (int row = start; row < d_; row += lanes) {
        v(row, i) = p_.v(matrix_, row, i) * (row > i ? factor : 1);
        norm += v(row, i) * v(row, i);
      }
      norm = sum_over(lanes, norm);
      if (start != 0) continue;
      tau_[i] = 2 / norm;
      shrink_[i] = factor;
    }
  }

  __device__ void load_gradient() {
    each(d_, r_, [&](int row, int j) { work(row, j) = p_.dq(matrix_, row, j); });
  }

  /// Applies reflectors 0 to j to each working column j, and keeps their dot products with it.
  template <Direction direction>
  __device__ void reflect(T* dots) {
    const int groups = layout_.team / layout_.lanes;
    for (int first = 0; first < r_; first += groups) {
      const int steps = first + groups < r_ ? first + groups : r_;
      for (int step = 0; step < steps; ++step) {
        reflect_column(direction == Direction::forward ? steps - 1 - step : step,
                       first + (rank_ / layout_.lanes), dots);
      }
    }
  }

  __device__ void reflect_column(int i, int j, T* dots) {
    const int lanes = layout_.lanes;
    const int lane = rank_ % lanes;
    const bool busy = matrix_ < p_.b && j < r_ && i <= j;
    const int start = busy ? (i / lanes * lanes) + lane : d_;
    T dot = 0;
    for (int row = start; row < d_; row += lanes) dot += v(row, i) * work(row, j);
    dot = sum_over(lanes, dot);
    if (!busy) return;
    if (lane == 0) square(dots, i, j) = dot;
    const T scale = tau_[i] * dot;
    for (int row = start; row < d_; row += lanes) work(row, j) -= scale * v(row, i);
  }

  [[nodiscard]] __device__ T gradient(int row, int i) const {
    T direct = row < r_ ? square(y_, i, row) : 0;
    for (int j = i; j < r_; ++j) direct += work(row, j) * square(z_, i, j);
    T coupled = 0;
    for (int k = 0; k < r_ && k <= row; ++k) {
      const T off_diagonal = k < i ? square(z_, i, k) : square(z_, k, i);
      coupled += v(row, k) * (tau_[k] * (k == i ? diagonal_[i] : off_diagonal));
    }
    return tau_[i] * (coupled - direct) * shrink_[i];
  }

  const Problem<T>& p_;
  const SharedLayout& layout_;
  int d_;
  int r_;
  int rank_;
  Index matrix_;
  T* v_;
  T* work_;
  T* tau_;
  T* shrink_;
  T* diagonal_;  ///< Of W, as it counts in dV.
  T* z_;
  T* y_;
};

}  // namespace ksweep::kernels::cuda
