#pragma once

#include "kernels/matrix_exp/cuda/one_matrix.h"
#include "kernels/matrix_exp/cuda/plan.h"

namespace ksweep::kernels::cuda {

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not for the device.

/// The arithmetic of algorithm.h on matrices in a block's shared memory. Every thread makes every
/// call, and each call ends with a barrier. There is a thread for each tile of a product.
template <typename T, int tile>
class BlockAlgebra : public OneMatrix<T> {
 public:
  using Matrix = T*;

  __device__ BlockAlgebra(const exponential::Problem<T>& problem, double* shared)
      : p_(problem), d_(static_cast<int>(problem.d)), shared_(reinterpret_cast<T*>(shared)) {}

  [[nodiscard]] __device__ Matrix scratch(int i) const {
    return shared_ + (i * block_elements(d_));
  }

  __device__ void load(Matrix out, const Matrices<const T>& from) const {
    each([&](int i, int j) { at(out, i, j) = from(blockIdx.x, i, j); });
  }
  __device__ void store(Matrix a) const {
    each([&](int i, int j) { p_.result(blockIdx.x, i, j) = at(a, i, j); });
  }
  __device__ void store_squared(Matrix x) const {
    each([&](int i, int j) { p_.result(blockIdx.x, i, j) = at(x, i == j ? d_ : i, j); });
  }

  /// The sums of the columns go into a row for the diagonal, which is not yet in use.
  [[nodiscard]] __device__ T norm(Matrix a, T weight) const {
    along_diagonal([&](int j) {
      T sum = 0;
      for (int i = 0; i < d_; ++i) sum += weight * (at(a, i, j) < 0 ? -at(a, i, j) : at(a, i, j));
      at(a, d_, j) = sum;
    });
    T largest = 0;
    for (int j = 0; j < d_; ++j) largest = at(a, d_, j) > largest ? at(a, d_, j) : largest;
    return largest;
  }

  __device__ void scale(Matrix a, T factor) const {
    each([&](int i, int j) { at(a, i, j) *= factor; });
  }
  __device__ void combine(Matrix out, T p, Matrix a, T q, Matrix b) const {
    each([&](int i, int j) { at(out, i, j) = (p * at(a, i, j)) + (q * at(b, i, j)); });
  }
  __device__ void combine(Matrix out, T p, Matrix a, T q, Matrix b, T r, Matrix c) const {
    each([&](int i, int j) {
      at(out, i, j) = (p * at(a, i, j)) + (q * at(b, i, j)) + (r * at(c, i, j));
    });
  }

  template <typename... Factors>
  __device__ void multiply(Matrix out, Factors... factors) const {
    product(out, [](T value, int /*i*/, int /*j*/) { return value; }, factors...);
  }
  template <typename... Factors>
  __device__ void multiply_add(Matrix out, Matrix sum, Factors... factors) const {
    product(out, [&](T value, int i, int j) { return value + at(sum, i, j); }, factors...);
  }
  __device__ void square(Matrix out, Matrix x) const {
    product(
        out,
        [&](T value, int i, int j) {
          return value + ((at(x, d_, i) + at(x, d_, j)) * at(x, i, j));
        },
        x, x);
  }
  __device__ void derive_square(Matrix out, Matrix x, Matrix dx) const {
    product(
        out,
        [&](T value, int i, int j) {
          return (value + ((at(x, d_, i) + at(x, d_, j)) * at(dx, i, j))) / 2;
        },
        x, dx, dx, x);
  }

  template <typename Next>
  __device__ void set_diagonal(Matrix out, Matrix x, const Next& next) const {
    along_diagonal([&](int i) {
      const exponential::Diagonal<T> own = next({at(x, d_, i), at(x, d_ + 1, i)}, at(out, i, i));
      at(out, i, i) = 0;
      at(out, d_, i) = own.x;
      at(out, d_ + 1, i) = own.less_one;
    });
  }

 private:
  [[nodiscard]] __device__ T& at(Matrix a, int i, int j) const { return a[(i * (d_ | 1)) + j]; }

  template <typename Action>
  __device__ void each(const Action& action) const {
    for (int n = static_cast<int>(threadIdx.x); n < d_ * d_; n += static_cast<int>(blockDim.x))
      action(n / d_, n % d_);
    __syncthreads();
  }

  template <typename Action>
  __device__ void along_diagonal(const Action& action) const {
    for (int i = static_cast<int>(threadIdx.x); i < d_; i += static_cast<int>(blockDim.x))
      action(i);
    __syncthreads();
  }

  template <typename... Rest>
  __device__ void accumulate(T (&sums)[tile][tile], const int (&rows)[tile],
                             const int (&columns)[tile], Matrix a, Matrix b, Rest... rest) const {
    for (int k = 0; k < d_; ++k) {
#pragma unroll
      for (int n = 0; n < tile * tile; ++n)
        sums[n / tile][n % tile] += at(a, rows[n / tile], k) * at(b, k, columns[n % tile]);
    }
    if constexpr (sizeof...(rest) > 0) accumulate(sums, rows, columns, rest...);
  }

  /// A tile's rows and columns lie far apart, so that neighbouring threads read neighbours. Those
  /// past the edge repeat the last, and are not written.
  template <typename Finish, typename... Factors>
  __device__ void product(Matrix out, const Finish& finish, Factors... factors) const {
    const int tiles = (d_ + tile - 1) / tile;
    const int row = static_cast<int>(threadIdx.x) / tiles;
    const int column = static_cast<int>(threadIdx.x) % tiles;
    if (row < tiles) {
      int rows[tile];
      int columns[tile];
#pragma unroll
      for (int n = 0; n < tile; ++n) {
        rows[n] = row + (n * tiles) < d_ ? row + (n * tiles) : d_ - 1;
        columns[n] = column + (n * tiles) < d_ ? column + (n * tiles) : d_ - 1;
      }
      T sums[tile][tile] = {};
      accumulate(sums, rows, columns, factors...);
#pragma unroll
      for (int n = 0; n < tile * tile; ++n) {
        const int i = row + (n / tile * tiles);
        const int j = column + (n % tile * tiles);
        if (i < d_ && j < d_) at(out, i, j) = finish(sums[n / tile][n % tile], i, j);
      }
    }
    __syncthreads();
  }

  const exponential::Problem<T>& p_;
  int d_;
  T* shared_;
};

// NOLINTEND(modernize-avoid-c-arrays)

template <typename T, int tile, bool derives>
__device__ void exponentiate_thread(const InBlock<T, tile, derives>& arguments, double* shared) {
  BlockAlgebra<T, tile> algebra{arguments.problem, shared};
  exponential::exponentiate<T, derives>(algebra, arguments.problem);
}

}  // namespace ksweep::kernels::cuda
