#pragma once

// The kernels, as a header so that the tests can run this very source on the host.

#include "kernels/householder/cuda/layout.h"

namespace ksweep::kernels::cuda {

/// The threads that share a matrix, which lies in shared memory by columns. Each group of lanes
/// within a warp takes a column, and each lane keeps to its own rows of it.
///
/// Every thread of the block makes every barrier and every shuffle, whether it has work or not.
template <typename T>
class Team {
 public:
  __device__ Team(const Problem<T>& problem, const Layout& layout, T* shared)
      : p_(problem),
        layout_(layout),
        d_(static_cast<int>(problem.d)),
        r_(static_cast<int>(problem.r)),
        rank_(static_cast<int>(threadIdx.x) % layout.team),
        matrix_((static_cast<std::int64_t>(blockIdx.x) * (blockDim.x / layout.team)) +
                (threadIdx.x / layout.team)),
        v_(shared + (threadIdx.x / layout.team * layout.elements)),
        work_(v_ + (r_ * layout.pitch)),
        tau_(work_ + (r_ * layout.pitch)),
        z_(tau_ + r_),
        y_(z_ + (r_ * (r_ | 1))) {}

  __device__ void forward() {
    load_reflectors();
    each(d_, r_, [&](int row, int j) { work(row, j) = row == j ? 1 : 0; });
    __syncthreads();
    reflect<Direction::forward>(z_);
    __syncthreads();
    each(d_, r_, [&](int row, int j) { at(p_.q, row, j) = work(row, j); });
    each(r_, r_, [&](int i, int j) { at(p_.z, i, j) = i <= j ? square(z_, i, j) : 0; });
  }

  /// The sums over columns are those of the WY form, in which an element needs no other thread:
  /// dV = G X^T + E R^T + V S, with X = -D Z, R = -D Y and S = striu(R X^T) made symmetric.
  __device__ void backward() {
    load_reflectors();
    load_gradient();
    each(r_, r_, [&](int i, int j) { square(z_, i, j) = at(p_.z, i, j); });
    __syncthreads();
    reflect<Direction::backward>(y_);
    __syncthreads();
    load_gradient();
    // S takes the lower triangle of Z, which nothing here reads.
    each(r_, r_, [&](int i, int k) {
      if (k > i) return;
      T sum = 0;
      for (int j = i; j < r_; ++j) sum += square(y_, k, j) * square(z_, i, j);
      if (k == i) {
        at(p_.dtau, 0, i) = -sum;
      } else {
        square(z_, i, k) = tau_[i] * tau_[k] * sum;
      }
    });
    __syncthreads();
    each(d_, r_, [&](int row, int i) { at(p_.dvectors, row, i) = row > i ? gradient(row, i) : 0; });
  }

 private:
  template <typename Element>
  [[nodiscard]] __device__ Element& at(const Matrices<Element>& matrices, int row,
                                       int column) const {
    return matrices.data[(matrix_ * matrices.batch_stride) + (row * matrices.row_stride) +
                         (column * matrices.column_stride)];
  }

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
    each(d_, r_, [&](int row, int i) {
      v(row, i) = row > i ? at(p_.vectors, row, i) : static_cast<T>(row == i);
    });
    each(1, r_, [&](int /*row*/, int i) { tau_[i] = at(p_.tau, 0, i); });
  }

  __device__ void load_gradient() {
    each(d_, r_, [&](int row, int j) { work(row, j) = at(p_.dq, row, j); });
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
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      dot += __shfl_xor_sync(0xFFFFFFFFU, dot, distance);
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
      if (k != i) coupled += v(row, k) * (k < i ? square(z_, i, k) : square(z_, k, i));
    }
    return coupled - (tau_[i] * direct);
  }

  const Problem<T>& p_;
  Layout layout_;
  int d_;
  int r_;
  int rank_;
  std::int64_t matrix_;
  T* v_;
  T* work_;
  T* tau_;
  T* z_;
  T* y_;
};

}  // namespace ksweep::kernels::cuda
