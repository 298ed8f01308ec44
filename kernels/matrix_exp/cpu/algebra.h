#pragma once

#include "kernels/matrix_exp/algorithm.h"
#include "kernels/matrix_exp/cpu/kernel.h"
#include "kernels/matrix_exp/cpu/products.h"

namespace ksweep::kernels::exponential {

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd.h.

/// The arithmetic of algorithm.h on the CPU: the products, and everything around them.
template <typename T, int bytes, bool across_batch, int size = 0>
class CpuAlgebra : public CpuProducts<T, bytes, across_batch, size> {
  using Base = CpuProducts<T, bytes, across_batch, size>;
  using Base::at, Base::put, Base::element, Base::set_element, Base::spread;
  using Base::d, Base::pitch, Base::row_vectors;
  using typename Base::Simd, typename Base::Vector;

 public:
  using Base::elements_for;
  using typename Base::Matrix, typename Base::Scalar;
  static constexpr Index matrices = across_batch ? Simd::width : 1;

  /// For the matrices from `first` on, and before `last`.
  CpuAlgebra(const Problem<T>& problem, Index first, Index last, T* scratch)
      : Base(problem.d), p_(problem), first_(first), count_(last - first), scratch_(scratch) {}

  [[nodiscard]] Matrix scratch(int i) const { return {scratch_ + (i * elements_for(d()))}; }
  [[nodiscard]] Matrix stage(int k, Matrix spare) const {
    return k < p_.stages ? Matrix{&p_.saved(first_, k * (d() + diagonal_rows), 0)} : spare;
  }
  [[nodiscard]] bool is_saved(int k) const { return k < p_.stages; }

  static Scalar choose(auto condition, Scalar chosen, Scalar other) {
    return condition ? chosen : other;
  }

  void load(Matrix out, const Matrices<const T>& from) const {
    const auto load_piece = [&](Index offset, const Index* places) {
      typename Simd::Vector columns[Simd::group];
      Simd::load_columns(&from(first_, 0, 0) + offset, from.batch_stride, columns);
      for (int c = 0; c < Simd::group; ++c) Simd::store(out.data + places[c], columns[c]);
    };
    if (in_pieces(from, load_piece)) return;
    for (Index i = 0; i < d(); ++i) {
      for (Index v = 0; v < row_vectors(); ++v) {
        const Run run = run_at(from, v);
        put(out, i, v, Simd::gather(&from(first_, i, run.column), run.stride, run.count));
      }
    }
  }

  void store(Matrix a) const {
    const auto store_piece = [&](Index offset, const Index* places) {
      typename Simd::Vector columns[Simd::group];
      for (int c = 0; c < Simd::group; ++c) columns[c] = Simd::load(a.data + places[c]);
      Simd::store_columns(&p_.result(first_, 0, 0) + offset, p_.result.batch_stride, columns);
    };
    if (in_pieces(p_.result, store_piece)) return;
    for (Index i = 0; i < d(); ++i) {
      for (Index v = 0; v < row_vectors(); ++v) {
        const Run run = run_at(p_.result, v);
        Simd::scatter(&p_.result(first_, i, run.column), run.stride, run.count, at(a, i, v));
      }
    }
  }

  /// Across a batch, `x` is never a saved stage, and may be changed.
  void store_squared(Matrix x) const {
    for (Index i = 0; across_batch && i < d(); ++i) set_element(x, i, i, element(x, d(), i));
    store(x);
    if constexpr (!across_batch) {
      for (Index i = 0; i < d(); ++i) p_.result(first_, i, i) = element(x, d(), i);
    }
  }

  [[nodiscard]] Scalar norm(Matrix a, T weight) const {
    Vector largest{};
    for (Index v = 0; v < row_vectors(); ++v) {
      Vector sum{};
      for (Index i = 0; i < d(); ++i)
        sum += weight * (at(a, i, v) < 0 ? -at(a, i, v) : at(a, i, v));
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
      T* const kept = &p_.saved(first_, p_.stages * (d() + diagonal_rows), 0);
      if (p_.derives()) halvings = {kept[0], kept[1]};
      if (!p_.derives()) kept[0] = halvings.count;
      if (!p_.derives()) kept[1] = halvings.factor;
    }
  }

  static int most(Scalar count) { return static_cast<int>(largest_lane(spread(count))); }

  void scale(Matrix a, Scalar factor) const {
    if (any(factor != 1)) each(a, d(), [factor](Vector own) { return factor * own; }, a);
  }

  void combine(Matrix out, T p, Matrix a, T q, Matrix b) const {
    each(out, d(), [=](Vector u, Vector v) { return (p * u) + (q * v); }, a, b);
  }

  void combine(Matrix out, T p, Matrix a, T q, Matrix b, T r, Matrix c) const {
    each(
        out, d(), [=](Vector u, Vector v, Vector w) { return (p * u) + (q * v) + (r * w); }, a, b,
        c);
  }

  void set_diagonal(Matrix out, Matrix x, const auto& next) const {
    const bool is_first = out.data == x.data;
    put(out, d(), row_vectors() - 1, Vector{});  // The padding.
    for (Index i = 0; i < d(); ++i) {
      const Diagonal<Scalar> old =
          is_first ? Diagonal<Scalar>{}
                   : Diagonal<Scalar>{element(x, d(), i), element(x, d() + 1, i)};
      const Diagonal<Scalar> own = next(old, element(out, i, i));
      set_element(out, i, i, Scalar{});
      set_element(out, d(), i, own.x);
      set_element(out, d() + 1, i, own.less_one);
    }
  }

  void keep_finished(Matrix out, Matrix old, auto done) const {
    if constexpr (across_batch) {
      if (any(done))
        each(
            out, d() + diagonal_rows, [done](Vector u, Vector v) { return done ? v : u; }, out,
            old);
    }
  }

 private:
  /// The elements of a tensor that make one vector of a row.
  struct Run {
    Index column;
    Index stride;
    Index count;
  };

  /// Where there is a dense matrix for each lane, shuffles move 16 bytes of each at a time.
  /// `move` gets the offset of those, and the places of their vectors. False if there is not.
  [[nodiscard, gnu::always_inline]] bool in_pieces(const auto& tensor, const auto& move) const {
    const bool by_rows = tensor.row_stride == d() && tensor.column_stride == 1;
    const bool by_columns = tensor.row_stride == 1 && tensor.column_stride == d();
    const Index elements = d() * d();
    if (!across_batch || count_ < Simd::width || elements < Simd::group || !(by_rows || by_columns))
      return false;
    const Index along = (by_rows ? 1 : d()) * Simd::width;
    const Index across = (by_rows ? d() : 1) * Simd::width;
    for (Index n = 0, line = 0, within = 0; n < elements; n += Simd::group) {
      // The last piece overlaps the one before it.
      for (; n + Simd::group > elements; --n) {
        line -= within == 0 ? 1 : 0;
        within = (within == 0 ? d() : within) - 1;
      }
      Index places[Simd::group];
      for (Index& place : places) {
        place = (line * across) + (within * along);
        within = within + 1 == d() ? 0 : within + 1;
        line += within == 0 ? 1 : 0;
      }
      move(n, places);
    }
    return true;
  }

  [[nodiscard]] Run run_at(const auto& tensor, Index v) const {
    if (across_batch) return {v, tensor.batch_stride, count_};
    return {v * Simd::width, tensor.column_stride, d() - (v * Simd::width)};
  }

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
    const bool is_dense = row_vectors() * Simd::width == pitch();
    const Index length = (is_dense ? rows : 1) * row_vectors() * Simd::width;
    for (Index start = 0, step = is_dense ? length : pitch(), end = rows * pitch(); start < end;
         start += step) {
      for (Index n = start; n < start + length; n += Simd::width)
        Simd::store(out.data + n, function(Simd::load(in.data + n)...));
    }
  }

  const Problem<T>& p_;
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
  auto* run_path = run_algebra<CpuAlgebra<T, bytes, true>, T>;
  if (problem.d == 3) run_path = run_algebra<CpuAlgebra<T, bytes, true, 3>, T>;
  if (problem.d == 4) run_path = run_algebra<CpuAlgebra<T, bytes, true, 4>, T>;
  if (path == Path::tiles) run_path = run_algebra<CpuAlgebra<T, bytes, false>, T>;
  run_path(problem, first, last, scratch);
}

}  // namespace ksweep::kernels::exponential
