#pragma once

#include "kernels/householder/cpu/kernels.h"
#include "kernels/simd.h"

namespace ksweep::kernels::cpu {

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd.h.

/// One matrix, or as many as a vector has lanes. A column is an array of vectors.
template <typename T, int bytes, Lanes lanes>
class Reflections {
  using Ops = Simd<T, bytes>;
  using Vector [[gnu::vector_size(bytes), gnu::may_alias]] = T;
  static constexpr Index width = Ops::width;
  static constexpr int group = Ops::group;
  static constexpr bool by_rows = lanes == Lanes::rows;
  /// Columns that share each load of a reflector. Backward holds three registers for each.
  static constexpr int block = bytes == 64 ? 8 : 4;

 public:
  static constexpr Index matrices_at_once = by_rows ? 1 : width;

  /// Odd, so that columns do not meet in the same sets of the cache.
  static Index pitch_for(Index d) { return (by_rows ? (d + width - 1) / width : d) | 1; }

  static Index scratch_bytes(Index d, Index r, Direction direction) {
    const Index columns = (r < block ? r : block) + (direction == Direction::forward ? r : 2 * r);
    return ((pitch_for(d) * columns) + ((2 + (2 * block)) * r)) * bytes;
  }

  Reflections(const Problem<T>& problem, Index first, Index last, void* scratch)
      : p_(problem),
        first_(first),
        count_(last - first < matrices_at_once ? last - first : matrices_at_once),
        length_(by_rows ? (p_.d + width - 1) / width : p_.d),
        pitch_(pitch_for(p_.d)),
        minus_tau_(static_cast<Vector*>(scratch)),
        dtau_(minus_tau_ + p_.r),
        z_(dtau_ + p_.r),
        y_(z_ + (block * p_.r)),
        work_(y_ + (block * p_.r)),
        v_(work_ + ((p_.r < block ? p_.r : block) * pitch_)),
        dv_(v_ + (p_.r * pitch_)) {
    for_blocks([this]<int columns>(Index j) { this->template pack_reflectors<columns>(j); });
  }

  void forward() {
    for_blocks([this]<int columns>(Index j) { this->template forward_block<columns>(j); });
  }

  void backward() {
    clear(dv_, p_.r * pitch_);
    clear(dtau_, p_.r);
    for_blocks([this]<int columns>(Index j) { this->template backward_block<columns>(j); });
    for_blocks([this]<int columns>(Index j) { this->template put_gradients<columns>(j); });
  }

 private:
  template <typename Action>
  void for_blocks(const Action& action) {
    Index j = 0;
    for (; j + block <= p_.r; j += block) action.template operator()<block>(j);
    for (; j + 4 <= p_.r; j += 4) action.template operator()<4>(j);
    if (p_.r - j == 3) action.template operator()<3>(j);
    if (p_.r - j == 2) action.template operator()<2>(j);
    if (p_.r - j == 1) action.template operator()<1>(j);
  }

  static void clear(Vector* vectors, Index count) {
    for (Index n = 0; n < count; ++n) vectors[n] = Vector{};
  }

  /// The first vector of a column that holds any of reflector i.
  static Index start_of(Index i) { return i / (by_rows ? width : 1); }

  /// A dot product's value in every lane that takes part in it.
  static Vector total(Vector sum) { return by_rows ? Ops::total(sum) : sum; }

  /// Where the vectors of some columns lie in a tensor.
  template <typename Element>
  struct Place {
    Element* data;
    Index step;  ///< From one vector to the next.
    Index lane_stride;
    Index column_stride;
  };

  template <typename Element>
  [[nodiscard]] Place<Element> place(const Matrices<Element>& of, Index j) const {
    return {&of(first_, 0, j), of.row_stride * (by_rows ? width : 1),
            by_rows ? of.row_stride : of.batch_stride, of.column_stride};
  }

  [[nodiscard]] Index lanes_of(Index n) const { return by_rows ? p_.d - (n * width) : count_; }

  /// The vectors of a column that have all their lanes.
  [[nodiscard]] Index full_vectors() const {
    if constexpr (by_rows) return p_.d / width;
    return count_ == width ? p_.d : 0;
  }

  /// Calls `take(n, c, vector)` with each vector of the columns from j on. Missing lanes are zero.
  template <int columns, typename Take>
  [[gnu::always_inline]] void get(const Matrices<const T>& from, Index j, Index n,
                                  const Take& take) const {
    const auto [data, step, lane_stride, column_stride] = place(from, j);
    const Index full = full_vectors();
    if (lane_stride == 1) {
      for (; n < full; ++n) {
        for (int c = 0; c < columns; ++c)
          take(n, c, Ops::load(data + (n * step) + (c * column_stride)));
      }
    } else if (column_stride == 1) {
      // A row is read in whole groups, for as long as that stays within the tensor.
      const Index room = &from(p_.b - 1, p_.d - 1, p_.r - 1) + 1 - data -
                         ((width - 1) * lane_stride) - ((columns + group - 1) / group * group);
      for (; n < full && n * step <= room; ++n) {
#pragma GCC unroll 4
        for (int c = 0; c < columns; c += group) {
          Vector tile[group];
          Ops::load_columns(data + (n * step) + c, lane_stride, tile);
          for (int k = 0; k < group && c + k < columns; ++k) take(n, c + k, tile[k]);
        }
      }
    }
    for (; n < length_; ++n) {
      for (int c = 0; c < columns; ++c)
        take(n, c, Ops::gather(data + (n * step) + (c * column_stride), lane_stride, lanes_of(n)));
    }
  }

  /// Stores `give(n, c)` as each vector of the columns from j on.
  template <int columns, typename Give>
  [[gnu::always_inline]] void put(const Matrices<T>& to, Index j, const Give& give) const {
    const Place<T> at = place(to, j);
    const Index full = full_vectors();
    Index n = 0;
    if (at.lane_stride == 1) {  // Then there is one column.
      for (; n < full; ++n) Ops::store(at.data + (n * at.step), give(n, 0));
    }
    for (; n < full; ++n) put_groups<columns, 0>(at, n, give);
    for (; n < length_; ++n) {
      for (int c = 0; c < columns; ++c)
        Ops::scatter(at.data + (n * at.step) + c, at.lane_stride, lanes_of(n), give(n, c));
    }
  }

  template <int columns, int c, typename Give>
  [[gnu::always_inline]] static void put_groups(const Place<T>& at, Index n, const Give& give) {
    constexpr int count = columns - c < group ? columns - c : group;
    Vector tile[group] = {};
    for (int k = 0; k < count; ++k) tile[k] = give(n, c + k);
    Ops::template store_columns<count>(at.data + (n * at.step) + c, at.lane_stride, tile);
    if constexpr (c + group < columns) put_groups<columns, c + group>(at, n, give);
  }

  /// The matrices in hand keep each element of Z side by side.
  [[nodiscard]] T* z_at(Index i, Index j) const {
    return &p_.saved(first_, 0, 0) + (((j * (j - 1) / 2) + i) * count_);
  }

  /// Its diagonal is 1, and is not stored.
  [[nodiscard]] Vector get_z(Index i, Index j) const {
    if (i >= j) return Ops::splat(i == j ? 1 : 0);
    return by_rows ? Ops::splat(*z_at(i, j)) : Ops::gather(z_at(i, j), 1, count_);
  }

  /// Gives column i zeros above the diagonal, from its vector `first` on, and `diagonal` on it.
  static void make_lower(Vector* column, Index first, Index i, T diagonal) {
    clear(column + first, start_of(i) - first);
    const Vector offsets = by_rows ? Ops::lane_numbers() - static_cast<T>(i % width) : Vector{};
    Vector& vector = column[start_of(i)];
    vector = offsets > 0 ? vector : (offsets == 0 ? Ops::splat(diagonal) : Vector{});
  }

  [[nodiscard]] Vector squared_norm(Index i) const {
    const Vector* const v = v_ + (i * pitch_);
    Vector sums[4] = {};
    Index n = start_of(i);
    for (; n + 4 <= length_; n += 4) {
      for (int k = 0; k < 4; ++k) sums[k] += v[n + k] * v[n + k];
    }
    for (; n < length_; ++n) sums[0] += v[n] * v[n];
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  template <int columns>
  void pack_reflectors(Index j) {
    get<columns>(p_.vectors, j, start_of(j),
                 [v = v_ + (j * pitch_), pitch = pitch_](Index n, int c, Vector vector) {
                   v[(c * pitch) + n] = vector;
                 });
    for (Index i = j; i < j + columns; ++i) {
      // A sweep reads its reflector from where the one before it starts.
      make_lower(v_ + (i * pitch_), start_of(i > 0 ? i - 1 : 0), i, 1);
      if (p_.has_tau()) {
        const T& tau = p_.tau(first_, 0, i);
        minus_tau_[i] =
            -(by_rows ? Ops::splat(tau) : Ops::gather(&tau, p_.tau.batch_stride, count_));
      } else {
        const Vector norm = squared_norm(i);
        for (int lane = 0; lane < (by_rows ? 1 : Ops::width); ++lane)
          p_.note_squared_norm(norm[lane]);
        minus_tau_[i] = -2 / norm;
      }
    }
  }

  template <int columns>
  void put_gradients(Index j) {
    for (Index i = j; i < j + columns; ++i) {
      Vector* const dv = dv_ + (i * pitch_);
      if (p_.has_tau()) {
        Ops::scatter(&p_.dtau(first_, 0, i), p_.dtau.batch_stride, count_, dtau_[i]);
      } else {
        const Vector* const v = v_ + (i * pitch_);
        const Vector through_tau = minus_tau_[i] * (minus_tau_[i] * dtau_[i]);
        for (Index n = start_of(i), end = length_; n < end; ++n) dv[n] -= through_tau * v[n];
      }
      make_lower(dv, start_of(i > 0 ? i - 1 : 0), i, 0);
    }
    put<columns>(p_.dvectors, j, [dv = dv_ + (j * pitch_), pitch = pitch_](Index n, int c) {
      return dv[(c * pitch) + n];
    });
  }

  template <int columns>
  void start_from_identity(Index j) {
    clear(work_, length_ * columns);
    for (int c = 0; c < columns; ++c) {
      const Vector own = Ops::splat(static_cast<T>((j + c) % width));
      work_[(start_of(j + c) * columns) + c] =
          (by_rows ? Ops::lane_numbers() : own) == own ? Ops::splat(1) : Vector{};
    }
  }

  /// What one pass does to the working columns, in this order.
  struct Actions {
    bool weighs = false;    ///< Adds their sum by `weights` to dv_i.
    bool reflects = false;  ///< Adds `steps` times v_i to them.
    bool projects = false;  ///< Takes their `dots` with reflector `next`.
  };

  template <int columns, Actions does>
  [[gnu::always_inline]] void sweep(Index i, Index next, const Vector (&steps)[columns],
                                    const Vector (&weights)[columns], Vector* dots) {
    const Vector* const v = v_ + (i * pitch_);
    const Vector* const following = v_ + (next * pitch_);
    Vector* const dv = does.weighs ? dv_ + (i * pitch_) : nullptr;
    Vector* const work = work_;
    Vector sums[columns] = {};
    for (Index n = start_of(i < next ? i : next), end = length_; n < end; ++n) {
      const Vector own = v[n];
      const Vector other = following[n];
      Vector gradient = does.weighs ? dv[n] : Vector{};
#pragma GCC unroll 8
      for (int c = 0; c < columns; ++c) {
        Vector x = work[(n * columns) + c];
        if constexpr (does.weighs) gradient += weights[c] * x;
        if constexpr (does.reflects) work[(n * columns) + c] = x += steps[c] * own;
        if constexpr (does.projects) sums[c] += other * x;
      }
      if constexpr (does.weighs) dv[n] = gradient;
    }
    if constexpr (does.projects) {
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
#pragma GCC unroll 8
      for (int c = 0; c < columns; ++c) {
        steps[c] = minus_tau_[i] * z[c];
        if (i < j + c) Ops::scatter(z_at(i, j + c), 1, by_rows ? 1 : count_, z[c]);
      }
      if (i > 0) sweep<columns, {.reflects = true, .projects = true}>(i, i - 1, steps, steps, z);
    }
    put<columns>(p_.q, j, [&steps, work = work_, v = v_](Index n, int c) {
      return work[(n * columns) + c] + (steps[c] * v[n]);
    });
  }

  template <int columns>
  void backward_block(Index j) {
    const Index last = j + columns - 1;
    Vector y[columns] = {};
    Vector by_y[columns] = {};
    Vector by_z[columns] = {};
    get<columns>(p_.dq, j, 0, [&y, work = work_, v = v_](Index n, int c, Vector vector) {
      work[(n * columns) + c] = vector;
      y[c] += v[n] * vector;
    });
    for (int c = 0; c < columns; ++c) y[c] = total(y[c]);
    for (Index i = 0; i <= last; ++i) {
#pragma GCC unroll 8
      for (int c = 0; c < columns; ++c) {
        const Vector z = get_z(i, j + c);
        dtau_[i] -= y[c] * z;
        z_[(i * columns) + c] = by_z[c] = minus_tau_[i] * z;
        y_[(i * columns) + c] = by_y[c] = minus_tau_[i] * y[c];
      }
      if (i < last) sweep<columns, {true, true, true}>(i, i + 1, by_y, by_z, y);
    }
    sweep<columns, {.weighs = true}>(last, last, by_y, by_z, nullptr);
    if (last == 0) return;  // Its x is e_0, which adds only to the diagonal.
    start_from_identity<columns>(j);
    for (Index i = last; i >= 0; --i) {
      for (int c = 0; c < columns; ++c) {
        by_z[c] = z_[(i * columns) + c];
        by_y[c] = y_[(i * columns) + c];
      }
      sweep<columns, {.weighs = true, .reflects = true}>(i, i, by_z, by_y, nullptr);
    }
  }

  const Problem<T>& p_;
  Index first_;
  Index count_;   ///< The matrices in hand.
  Index length_;  ///< The vectors of a column.
  Index pitch_;
  Vector* minus_tau_;
  Vector* dtau_;
  Vector* z_;  ///< -tau z and -tau y, of the columns in hand.
  Vector* y_;
  Vector* work_;  ///< The columns in hand, interleaved.
  Vector* v_;
  Vector* dv_;
};

// NOLINTEND(modernize-avoid-c-arrays)

template <typename T, int bytes>
Index ReflectionKernel<T, bytes>::scratch_bytes(const Problem<T>& problem, Direction direction,
                                                Lanes lanes) {
  return (lanes == Lanes::rows ? Reflections<T, bytes, Lanes::rows>::scratch_bytes
                               : Reflections<T, bytes, Lanes::matrices>::scratch_bytes)(
      problem.d, problem.r, direction);
}

template <typename T, int bytes>
void ReflectionKernel<T, bytes>::run(const Problem<T>& problem, Direction direction, Lanes lanes,
                                     Index first, Index last, void* scratch) {
  const auto each = [&]<typename Group>() {
    for (Index matrix = first; matrix < last; matrix += Group::matrices_at_once) {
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
