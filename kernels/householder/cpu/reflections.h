#pragma once

// The bodies of cpu/kernels.h. They use no function of the standard library: the linker could keep
// the AVX-512 copy of one for the whole program.

#include "kernels/householder/cpu/kernels.h"

namespace ksweep::kernels::cpu {

// NOLINTBEGIN(modernize-avoid-c-arrays): see above.

/// One matrix, or as many as a vector has lanes. A column is an array of vectors.
template <typename T, int bytes, Lanes lanes>
class Reflections {
  using Index = std::int64_t;
  using Vector [[gnu::vector_size(bytes), gnu::may_alias]] = T;
  static constexpr Index width = bytes / sizeof(T);
  static constexpr bool by_rows = lanes == Lanes::rows;
  /// Columns that share each load of a reflector. Backward holds three registers for each.
  static constexpr int block = bytes == 64 ? 8 : 4;

 public:
  static constexpr Index matrices_at_once = by_rows ? 1 : width;

  /// Odd, so that columns do not meet in the same sets of the cache.
  static Index pitch_for(Index d) { return (by_rows ? (d + width - 1) / width : d) | 1; }

  static Index scratch_vectors(Index d, Index r) {
    return (pitch_for(d) * ((2 * r) + 2 + block)) + ((2 + (2 * block)) * r);
  }

  Reflections(const Problem<T>& problem, Index first, Index last, void* scratch)
      : p_(problem),
        first_(first),
        count_(last - first < matrices_at_once ? last - first : matrices_at_once),
        length_(by_rows ? (p_.d + width - 1) / width : p_.d),
        pitch_(pitch_for(p_.d)),
        work_(static_cast<Vector*>(scratch)),
        v_(work_ + ((block + 1) * pitch_)),
        dv_(v_ + ((p_.r + 1) * pitch_)),
        minus_tau_(dv_ + (p_.r * pitch_)),
        dtau_(minus_tau_ + p_.r),
        z_(dtau_ + p_.r),
        y_(z_ + (block * p_.r)) {
    pack_reflectors();
  }

  void forward() {
    // All at once, which is far cheaper than the lower triangles alone.
    __builtin_memset(address(p_.z, 0, 0), 0, count_ * p_.r * p_.r * sizeof(T));
    for_blocks([this]<int columns>(Index j) { this->template forward_block<columns>(j); });
  }

  void backward() {
    clear(dv_, p_.r * pitch_);
    clear(dtau_, p_.r);
    for_blocks([this]<int columns>(Index j) { this->template backward_block<columns>(j); });
    for (Index n = 0; n < length_; ++n) {
      for (Index i = 0; i < p_.r; ++i)
        put(p_.dvectors, n, i, below_diagonal(dv_[(i * pitch_) + n], n, i, 0));
    }
    for (Index i = 0; i < p_.r; ++i) put_scalar(p_.dtau, 0, i, dtau_[i]);
  }

 private:
  template <typename Action>
  void for_blocks(const Action& action) {
    Index j = 0;
    for (; j + block <= p_.r; j += block) action.template operator()<block>(j);
    for (; j + 2 <= p_.r; j += 2) action.template operator()<2>(j);
    if (j < p_.r) action.template operator()<1>(j);
  }

  static void clear(Vector* vectors, Index count) {
    for (Index n = 0; n < count; ++n) vectors[n] = Vector{};
  }

  /// The first vector of a column that holds any of reflector i.
  static Index start_of(Index i) { return i <= 0 ? 0 : i / (by_rows ? width : 1); }

  /// A dot product's value in every lane that takes part in it.
  static Vector total(Vector sum) {
    if constexpr (by_rows) {
      sum = fold<width / 2>(sum);
    }
    return sum;
  }

  template <int distance, int... lane>
  static Vector fold(Vector sum) {
    if constexpr (distance == 0) {
      return sum;
    } else if constexpr (sizeof...(lane) < width) {
      return fold<distance, lane..., sizeof...(lane)>(sum);
    } else {
      return fold<distance / 2>(sum + __builtin_shufflevector(sum, sum, (lane ^ distance)...));
    }
  }

  template <typename Element>
  [[nodiscard]] Element* address(const Matrices<Element>& matrices, Index row, Index column) const {
    return matrices.data + (first_ * matrices.batch_stride) + (row * matrices.row_stride) +
           (column * matrices.column_stride);
  }

  template <int... lane>
  static Vector gather_all(const T* from, Index stride) {
    if constexpr (sizeof...(lane) < width) {
      return gather_all<lane..., sizeof...(lane)>(from, stride);
    } else {
      return Vector{from[lane * stride]...};
    }
  }

  static Vector gather(const T* from, Index stride, Index count) {
    if (count >= width) return gather_all(from, stride);
    Vector vector{};
    for (Index lane = 0; lane < count; ++lane) vector[lane] = from[lane * stride];
    return vector;
  }

  static void scatter(T* to, Index stride, Index count, Vector vector) {
    if (count >= width) {
#pragma GCC unroll 16
      for (Index lane = 0; lane < width; ++lane) to[lane * stride] = vector[lane];
    } else {
      for (Index lane = 0; lane < count; ++lane) to[lane * stride] = vector[lane];
    }
  }

  /// The n-th vector of a column. Lanes past the end are zero.
  [[nodiscard]] Vector get(const Matrices<const T>& from, Index n, Index column) const {
    if constexpr (by_rows)
      return gather(address(from, n * width, column), from.row_stride, p_.d - (n * width));
    return gather(address(from, n, column), from.batch_stride, count_);
  }

  void put(const Matrices<T>& to, Index n, Index column, Vector vector) const {
    if constexpr (by_rows) {
      scatter(address(to, n * width, column), to.row_stride, p_.d - (n * width), vector);
    } else {
      scatter(address(to, n, column), to.batch_stride, count_, vector);
    }
  }

  /// One number for each matrix, in all the lanes of that matrix.
  template <typename Element>
  [[nodiscard]] Vector get_scalar(const Matrices<Element>& from, Index row, Index column) const {
    if constexpr (by_rows) return *address(from, row, column) - Vector{};
    return gather(address(from, row, column), from.batch_stride, count_);
  }

  void put_scalar(const Matrices<T>& to, Index row, Index column, Vector vector) const {
    scatter(address(to, row, column), to.batch_stride, by_rows ? 1 : count_, vector);
  }

  /// The n-th vector of column i, with zeros above the diagonal and `diagonal` on it.
  static Vector below_diagonal(Vector vector, Index n, Index i, T diagonal) {
    if (n != start_of(i)) return n > start_of(i) ? vector : Vector{};
    if constexpr (!by_rows) return diagonal - Vector{};
    Vector offsets{};
    for (Index lane = 0; lane < width; ++lane) offsets[lane] = static_cast<T>(lane);
    offsets -= static_cast<T>(i % width);
    return offsets > 0 ? vector : (offsets == 0 ? diagonal - Vector{} : Vector{});
  }

  /// Reflectors -1 and r are zero, so that the first and the last step need no code of their own.
  void pack_reflectors() {
    clear(v_ - pitch_, length_);
    clear(v_ + (p_.r * pitch_), length_);
    for (Index n = 0; n < length_; ++n) {
      // A step reads its reflector from where the one before it starts.
      for (Index i = 0; i < p_.r && start_of(i - 1) <= n; ++i) {
        v_[(i * pitch_) + n] = below_diagonal(get(p_.vectors, n, i), n, i, 1);
      }
    }
    for (Index i = 0; i < p_.r; ++i) minus_tau_[i] = -get_scalar(p_.tau, 0, i);
  }

  template <int columns>
  void start_from_identity(Index j) {
    clear(work_, length_ * columns);
    for (int c = 0; c < columns; ++c)
      work_[(start_of(j + c) * columns) + c] = below_diagonal(Vector{}, start_of(j + c), j + c, 1);
  }

  /// One pass over the working columns, which lie interleaved. It adds their sum by `weights` to
  /// dv_i, adds `steps` times v_i to them, and then takes their `dots` with reflector `next`.
  template <int columns, bool weighs, bool projects>
  [[gnu::always_inline]] void sweep(Index i, Index next, const Vector (&steps)[columns],
                                    const Vector (&weights)[columns], Vector* dots) {
    const Vector* const v = v_ + (i * pitch_);
    const Vector* const following = v_ + (next * pitch_);
    Vector* const dv = dv_ + (i * pitch_);
    Vector* const work = work_;
    Vector sums[columns] = {};
    for (Index n = start_of(i < next ? i : next), end = length_; n < end; ++n) {
      const Vector own = v[n];
      const Vector other = projects ? following[n] : Vector{};
      Vector gradient = weighs ? dv[n] : Vector{};
#pragma GCC unroll 8
      for (int c = 0; c < columns; ++c) {
        Vector x = work[(n * columns) + c];
        if constexpr (weighs) gradient += weights[c] * x;
        x += steps[c] * own;
        work[(n * columns) + c] = x;
        if constexpr (projects) sums[c] += other * x;
      }
      if constexpr (weighs) dv[n] = gradient;
    }
    if constexpr (projects) {
#pragma GCC unroll 8
      for (int c = 0; c < columns; ++c) dots[c] = total(sums[c]);
    }
  }

  template <int columns>
  void forward_block(Index j) {
    start_from_identity<columns>(j);
    Vector z[columns] = {};
    Vector steps[columns] = {};
    // Against the identity, a dot product only picks an element: the last column's 1.
    z[columns - 1] += 1;
    for (Index i = j + columns - 1; i >= 0; --i) {
      for (int c = 0; c < columns; ++c) {
        steps[c] = minus_tau_[i] * z[c];
        put_scalar(p_.z, i, j + c, z[c]);
      }
      sweep<columns, false, true>(i, i - 1, steps, steps, z);
    }
    for (Index n = 0; n < length_; ++n) {
      for (int c = 0; c < columns; ++c) put(p_.q, n, j + c, work_[(n * columns) + c]);
    }
  }

  template <int columns>
  void backward_block(Index j) {
    for (Index n = 0; n < length_; ++n) {
      for (int c = 0; c < columns; ++c) work_[(n * columns) + c] = get(p_.dq, n, j + c);
    }
    Vector y[columns] = {};
    Vector by_y[columns] = {};
    Vector by_z[columns] = {};
    sweep<columns, false, true>(-1, 0, by_y, by_z, y);
    for (Index i = 0; i < j + columns; ++i) {
      for (int c = 0; c < columns; ++c) {
        const Vector z = i <= j + c ? get_scalar(p_.z, i, j + c) : Vector{};
        dtau_[i] -= y[c] * z;
        z_[(i * columns) + c] = by_z[c] = minus_tau_[i] * z;
        y_[(i * columns) + c] = by_y[c] = minus_tau_[i] * y[c];
      }
      sweep<columns, true, true>(i, i + 1, by_y, by_z, y);
    }
    start_from_identity<columns>(j);
    for (Index i = j + columns - 1; i >= 0; --i) {
      for (int c = 0; c < columns; ++c) {
        by_z[c] = z_[(i * columns) + c];
        by_y[c] = y_[(i * columns) + c];
      }
      sweep<columns, true, false>(i, i, by_z, by_y, nullptr);
    }
  }

  Problem<T> p_;
  Index first_;
  Index count_;   ///< The matrices in hand.
  Index length_;  ///< The vectors of a column.
  Index pitch_;
  Vector* work_;
  Vector* v_;
  Vector* dv_;
  Vector* minus_tau_;
  Vector* dtau_;
  Vector* z_;  ///< -tau z and -tau y, of the columns in hand.
  Vector* y_;
};

// NOLINTEND(modernize-avoid-c-arrays)

template <typename T, int bytes>
std::int64_t Kernels<T, bytes>::scratch_vectors(const Problem<T>& problem, Lanes lanes) {
  return lanes == Lanes::rows
             ? Reflections<T, bytes, Lanes::rows>::scratch_vectors(problem.d, problem.r)
             : Reflections<T, bytes, Lanes::matrices>::scratch_vectors(problem.d, problem.r);
}

template <typename T, int bytes>
void Kernels<T, bytes>::run(const Problem<T>& problem, Direction direction, Lanes lanes,
                            std::int64_t first, std::int64_t last, void* scratch) {
  const auto each = [&]<typename Group>() {
    for (std::int64_t matrix = first; matrix < last; matrix += Group::matrices_at_once) {
      Group group{problem, matrix, last, scratch};
      direction == Direction::forward ? group.forward() : group.backward();
    }
  };
  if (lanes == Lanes::rows) {
    each.template operator()<Reflections<T, bytes, Lanes::rows>>();
  } else {
    each.template operator()<Reflections<T, bytes, Lanes::matrices>>();
  }
}

}  // namespace ksweep::kernels::cpu
