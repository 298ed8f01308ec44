#pragma once

#include "kernels/matrix_exp/algorithm.h"
#include "kernels/matrix_exp/cpu/kernel.h"
#include "kernels/simd.h"

namespace ksweep::kernels::exponential {

/// std::conditional would drop the attribute that makes a vector.
template <typename T, int bytes, bool is_vector>
struct NumbersOf {
  using Type = T;
};
template <typename T, int bytes>
struct NumbersOf<T, bytes, true> {
  using Type [[gnu::vector_size(bytes)]] = T;
};

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd.h.

/// The arithmetic of algorithm.h on matrices whose rows are vectors. With `across_batch`, a vector
/// holds one element of several matrices. Otherwise it holds neighbours in a row of one matrix, and
/// rows are padded with zeros.
template <typename T, int bytes, bool across_batch>
class CpuAlgebra {
  using Simd = cpu::Simd<T, bytes>;
  using Vector = NumbersOf<T, bytes, true>::Type;

 public:
  using Scalar = NumbersOf<T, bytes, across_batch>::Type;
  struct Matrix {
    T* data;
  };
  static constexpr Index matrices = across_batch ? Simd::width : 1;

  static Index pitch_for(Index d) { return across_batch ? d * Simd::width : pitch_of(d); }
  static Index elements_for(Index d) { return (d + diagonal_rows) * pitch_for(d); }

  /// For the matrices from `first` on, and before `last`.
  CpuAlgebra(const Problem<T>& problem, Index first, Index last, T* scratch)
      : p_(problem),
        d_(problem.d),
        pitch_(pitch_for(d_)),
        vectors_(across_batch ? d_ : (d_ + Simd::width - 1) / Simd::width),
        first_(first),
        count_(last - first),
        scratch_(scratch) {}

  [[nodiscard]] Matrix scratch(int i) const { return {scratch_ + (i * elements_for(d_))}; }
  [[nodiscard]] Matrix stage(int k, Matrix spare) const {
    return k < p_.stages ? Matrix{&p_.saved(first_, k * (d_ + diagonal_rows), 0)} : spare;
  }
  [[nodiscard]] bool is_saved(int k) const { return k < p_.stages; }

  static Scalar choose(auto condition, Scalar chosen, Scalar other) {
    return condition ? chosen : other;
  }

  void load(Matrix out, const Matrices<const T>& from) const {
    for (Index i = 0; i < d_; ++i) {
      for (Index v = 0; v < vectors_; ++v) {
        const Run run = run_at(from, v);
        put(out, i, v, Simd::gather(&from(first_, i, run.column), run.stride, run.count));
      }
    }
  }

  void store(Matrix a) const {
    for (Index i = 0; i < d_; ++i) {
      for (Index v = 0; v < vectors_; ++v) {
        const Run run = run_at(p_.result, v);
        Simd::scatter(&p_.result(first_, i, run.column), run.stride, run.count, at(a, i, v));
      }
    }
  }

  void store_squared(Matrix x) const {
    store(x);
    for (Index i = 0; i < d_; ++i) {
      if constexpr (across_batch) {
        Simd::scatter(&p_.result(first_, i, i), p_.result.batch_stride, count_, element(x, d_, i));
      } else {
        p_.result(first_, i, i) = element(x, d_, i);
      }
    }
  }

  [[nodiscard]] Scalar norm(Matrix a, T weight) const {
    Vector largest{};
    for (Index v = 0; v < vectors_; ++v) {
      Vector sum{};
      for (Index i = 0; i < d_; ++i) sum += weight * (at(a, i, v) < 0 ? -at(a, i, v) : at(a, i, v));
      largest = sum > largest ? sum : largest;
    }
    if constexpr (across_batch) {
      return largest;
    } else {
      return largest_lane(largest);
    }
  }

  static Halvings<Scalar> halvings(Scalar norm, T limit, T shrink) {
    return count_halvings(norm, limit, shrink, [](auto holds) { return any(holds); });
  }

  // ATen's path saves the same, and may have counted otherwise by a rounding.
  void agree_on(Halvings<Scalar>& halvings) const {
    if constexpr (!across_batch) {
      if (p_.stages == 0) return;
      T* const kept = &p_.saved(first_, p_.stages * (d_ + diagonal_rows), 0);
      if (p_.derives()) halvings = {kept[0], kept[1]};
      if (!p_.derives()) kept[0] = halvings.count;
      if (!p_.derives()) kept[1] = halvings.factor;
    }
  }

  static int most(Scalar count) { return static_cast<int>(largest_lane(spread(count))); }

  void scale(Matrix a, Scalar factor) const {
    if (any(factor != 1)) each(a, d_, [factor](Vector own) { return factor * own; }, a);
  }

  void combine(Matrix out, T p, Matrix a, T q, Matrix b) const {
    each(out, d_, [=](Vector u, Vector v) { return (p * u) + (q * v); }, a, b);
  }

  void combine(Matrix out, T p, Matrix a, T q, Matrix b, T r, Matrix c) const {
    each(
        out, d_, [=](Vector u, Vector v, Vector w) { return (p * u) + (q * v) + (r * w); }, a, b,
        c);
  }

  void multiply(Matrix out, Matrix a, Matrix b, Matrix c = {}, Matrix d = {}) const {
    run({.out = out, .left = {a, c}, .right = {b, d}});
  }

  void multiply_add(Matrix out, Matrix sum, Matrix a, Matrix b, Matrix c = {},
                    Matrix d = {}) const {
    run({.out = out, .left = {a, c}, .right = {b, d}, .sum = sum});
  }

  void square(Matrix out, Matrix x) const {
    run({.out = out, .left = {x}, .right = {x}, .sum = x, .diagonal = x});
  }

  void derive_square(Matrix out, Matrix x, Matrix dx) const {
    run({.out = out, .left = {x, dx}, .right = {dx, x}, .sum = dx, .diagonal = x, .weight = 0.5});
  }

  void set_diagonal(Matrix out, Matrix x, const auto& next) const {
    const bool is_first = out.data == x.data;
    put(out, d_, vectors_ - 1, Vector{});  // The padding.
    for (Index i = 0; i < d_; ++i) {
      const Diagonal<Scalar> old = is_first
                                       ? Diagonal<Scalar>{}
                                       : Diagonal<Scalar>{element(x, d_, i), element(x, d_ + 1, i)};
      const Diagonal<Scalar> own = next(old, element(out, i, i));
      set_element(out, i, i, Scalar{});
      set_element(out, d_, i, own.x);
      set_element(out, d_ + 1, i, own.less_one);
    }
  }

  void keep_finished(Matrix out, Matrix old, auto done) const {
    if constexpr (across_batch) {
      if (any(done))
        each(
            out, d_ + diagonal_rows, [done](Vector u, Vector v) { return done ? v : u; }, out, old);
    }
  }

 private:
  // A tile of a product stays in 12 of the 16 registers that every instruction set has.
  static constexpr int tile_rows = across_batch ? 3 : 6;
  static constexpr int tile_vectors = across_batch ? 4 : 2;

  /// out = weight (left[0] right[0] + left[1] right[1] + sum). With a `diagonal`, each element of
  /// `sum` counts x_i + x_j times. All but the first product may be null.
  struct Product {
    Matrix out;
    Matrix left[2];
    Matrix right[2];
    Matrix sum;
    Matrix diagonal;
    T weight = 1;
  };

  /// The elements of a tensor that make one vector of a row.
  struct Run {
    Index column;
    Index stride;
    Index count;
  };

  [[nodiscard]] Run run_at(const auto& tensor, Index v) const {
    if (across_batch) return {v, tensor.batch_stride, count_};
    return {v * Simd::width, tensor.column_stride, d_ - (v * Simd::width)};
  }

  [[nodiscard]] Vector at(Matrix a, Index i, Index v) const {
    return Simd::load(a.data + (i * pitch_) + (v * Simd::width));
  }
  void put(Matrix a, Index i, Index v, Vector value) const {
    Simd::store(a.data + (i * pitch_) + (v * Simd::width), value);
  }

  static Scalar element_at(const T* row, Index j) {
    if constexpr (across_batch) {
      return Simd::load(row + (j * Simd::width));
    } else {
      return row[j];
    }
  }
  [[nodiscard]] Scalar element(Matrix a, Index i, Index j) const {
    return element_at(a.data + (i * pitch_), j);
  }
  void set_element(Matrix a, Index i, Index j, Scalar value) const {
    if constexpr (across_batch) {
      put(a, i, j, value);
    } else {
      a.data[(i * pitch_) + j] = value;
    }
  }

  static Vector spread(Scalar value) { return value - Vector{}; }

  static T largest_lane(Vector vector) {
    T largest = 0;
    for (int lane = 0; lane < Simd::width; ++lane)
      largest = vector[lane] > largest ? vector[lane] : largest;
    return largest;
  }

  static bool any(auto holds) {
    if constexpr (across_batch) {
      auto found = holds[0];
      for (int lane = 1; lane < Simd::width; ++lane) found |= holds[lane];
      return found != 0;
    } else {
      return holds;
    }
  }

  void each(Matrix out, Index rows, const auto& function, auto... in) const {
    // Without padding between them, the rows are one long row.
    const bool is_dense = vectors_ * Simd::width == pitch_;
    const Index length = (is_dense ? rows : 1) * vectors_ * Simd::width;
    for (Index start = 0, pitch = is_dense ? length : pitch_, end = rows * pitch_; start < end;
         start += pitch) {
      for (Index n = start; n < start + length; n += Simd::width)
        Simd::store(out.data + n, function(Simd::load(in.data + n)...));
    }
  }

  template <int rows, int vectors>
  [[gnu::always_inline]] void finish(const Product& product, Index i, Index v,
                                     const Vector (&sums)[rows][vectors]) const {
    // Copies, which the stores below cannot be taken to change.
    const Index pitch = pitch_;
    const Index corner = (i * pitch) + (v * Simd::width);
    T* const out = product.out.data + corner;
    const T* const sum = product.sum.data;
    const T* const x =
        product.diagonal.data == nullptr ? nullptr : product.diagonal.data + (d_ * pitch);
    const T weight = product.weight;
#pragma GCC unroll 8
    for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
      for (int c = 0; c < vectors; ++c) {
        const Index place = (r * pitch) + (c * Simd::width);
        Vector value = sums[r][c];
        if (x != nullptr) {
          const Vector times =
              spread(element_at(x, i + r)) + Simd::load(x + ((v + c) * Simd::width));
          value = weight * (value + (times * Simd::load(sum + corner + place)));
        } else if (sum != nullptr) {
          value += Simd::load(sum + corner + place);
        }
        Simd::store(out + place, value);
      }
    }
  }

  template <int rows, int vectors>
  [[gnu::noinline]] void tile(const Product& product, Index i, Index v) const {
    Vector sums[rows][vectors] = {};
    const Index pitch = pitch_;
    for (int term = 0; term < 2 && product.left[term].data != nullptr; ++term) {
      const T* const left = product.left[term].data + (i * pitch);
      const T* right = product.right[term].data + (v * Simd::width);
      for (Index k = 0, d = d_; k < d; ++k, right += pitch) {
#pragma GCC unroll 8
        for (int r = 0; r < rows; ++r) {
          const Vector factor = spread(element_at(left + (r * pitch), k));
#pragma GCC unroll 4
          for (int c = 0; c < vectors; ++c)
            sums[r][c] += factor * Simd::load(right + (c * Simd::width));
        }
      }
    }
    finish(product, i, v, sums);
  }

  /// A tile of so many rows and vectors, which are at most the template's.
  template <int most_rows = tile_rows, int most_vectors = tile_vectors>
  [[gnu::always_inline]] void tile_of(Index rows, Index vectors, const Product& product, Index i,
                                      Index v) const {
    if constexpr (most_vectors > 1) {
      if (vectors < most_vectors)
        return tile_of<most_rows, most_vectors - 1>(rows, vectors, product, i, v);
    }
    if constexpr (most_rows > 1) {
      if (rows < most_rows)
        return tile_of<most_rows - 1, most_vectors>(rows, vectors, product, i, v);
    }
    tile<most_rows, most_vectors>(product, i, v);
  }

  /// How much of what is left the next tile takes. Two even tiles hide more latency than a whole
  /// one and a sliver.
  static Index next_share(Index left, Index most) {
    return left >= 2 * most ? most : (left > most ? (left + 1) / 2 : left);
  }

  [[gnu::noinline]] void run(const Product& product) const {
    for (Index v = 0, vectors = 0; v < vectors_; v += vectors) {
      vectors = next_share(vectors_ - v, tile_vectors);
      for (Index i = 0, rows = 0; i < d_; i += rows) {
        rows = next_share(d_ - i, tile_rows);
        tile_of(rows, vectors, product, i, v);
      }
    }
  }

  const Problem<T>& p_;
  Index d_;
  Index pitch_;
  Index vectors_;  ///< In a row.
  Index first_;
  Index count_;
  T* scratch_;
};

// NOLINTEND(modernize-avoid-c-arrays)

template <typename Algebra, typename T>
void run_algebra(const Problem<T>& problem, Index first, Index last, void* scratch) {
  for (Index matrix = first; matrix < last; matrix += Algebra::matrices) {
    Algebra algebra{problem, matrix, last, static_cast<T*>(scratch)};
    problem.derives() ? exponentiate<T, true>(algebra, problem)
                      : exponentiate<T, false>(algebra, problem);
  }
}

template <typename T, int bytes>
Index CpuKernel<T, bytes>::scratch_bytes(const Problem<T>& problem, Path path) {
  const Index elements = path == Path::lanes ? CpuAlgebra<T, bytes, true>::elements_for(problem.d)
                                             : CpuAlgebra<T, bytes, false>::elements_for(problem.d);
  return scratch_matrices(problem.derives()) * elements * sizeof(T);
}

template <typename T, int bytes>
void CpuKernel<T, bytes>::run(const Problem<T>& problem, Path path, Index first, Index last,
                              void* scratch) {
  if (path == Path::lanes)
    return run_algebra<CpuAlgebra<T, bytes, true>>(problem, first, last, scratch);
  run_algebra<CpuAlgebra<T, bytes, false>>(problem, first, last, scratch);
}

}  // namespace ksweep::kernels::exponential
