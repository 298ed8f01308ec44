#pragma once

#include <sched.h>

#include "kernels/householder/cpu/kernels.h"
#include "kernels/householder/cpu/strips.h"

namespace ksweep::kernels::cpu {

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd.h.

/// The matrix products of problem.h, for one matrix. A panel is a strip of V, and meets each strip
/// of the columns C as in wy.h. Its Gram matrix and its triangular solve are in double, which keeps
/// nearly parallel reflectors as orthogonal as one at a time would.
///
/// `saved` holds Z^T panel by panel, with tau on the diagonal and the panel's Gram matrix above it.
template <typename T, int bytes>
class Panels {
  static constexpr int w = 2 * bytes / sizeof(T);
  static constexpr Index square = w * w;
  using Turn [[gnu::may_alias]] = Index;
  using Strip = Strips<T, bytes>;
  using Wide = Strips<double, bytes, w>;
  /// Rows that a pass takes at a time, so that its next product finds them in the L1 cache.
  static constexpr Index chunk = 96;

  /// A lower triangular matrix as strips, each of which starts at its own diagonal square.
  struct Lower {
    T* data;
    Index rows;  ///< A multiple of w.

    static Index elements(Index rows, Index strips) {
      return (strips * rows * w) - (strips * (strips - 1) / 2 * square);
    }
    [[nodiscard]] T* end(Index strips) const { return data + elements(rows, strips); }
    [[nodiscard]] T* at(Index strip, Index row) const {
      return end(strip) + ((row - (strip * w)) * w);
    }
  };

 public:
  static Index strips_in(Index count) { return (count + w - 1) / w; }

  static Index matrix_bytes(Index d, Index r, Direction direction) {
    const Index n = strips_in(r);
    const Index v = Lower::elements(strips_in(d) * w, n) * sizeof(T);
    if (direction == Direction::forward) return v + (n * square * sizeof(double));
    const Index dv = Lower::elements(strips_in(d) * w, n - 1);
    return v + ((dv + (2 * Lower::elements(n * w, n)) + (2 * n * w)) * sizeof(T));
  }

  static Index thread_bytes(Index d, Index r) {
    const Index strip = r <= w ? 0 : strips_in(d) * square * sizeof(T);
    const Index wide = chunk * w * sizeof(double);
    return strip > wide ? strip : wide;
  }

  Panels(const Problem<T>& problem, Index matrix, void* of_matrix, void* of_thread)
      : p_(problem),
        matrix_(matrix),
        strips_(strips_in(p_.r)),
        work_(static_cast<T*>(of_thread)),
        v_{static_cast<T*>(of_matrix), strips_in(p_.d) * w},
        rest_(v_.data + Lower::elements(v_.rows, strips_)) {}

  void forward(int step, Index task) {
    if (step == 0) pack_with_gram(task);
    if (step == 1) reflect_identity(strips_ - 1 - task);
  }

  void backward(int step, Index task) {
    if (step == 0) pack_with_z(task);
    if (step == 1) reflect_gradient(strips_ - 1 - task);
    if (step == 2) finish_gradient(task);
  }

 private:
  static Index least(Index a, Index b) { return a < b ? a : b; }
  [[nodiscard]] Index used(Index strip) const { return least(w, p_.r - (strip * w)); }

  /// A row of the strip in hand. With one panel, no chunk is needed twice.
  [[nodiscard]] T* work(Index row) const { return strips_ == 1 ? work_ : work_ + (row * w); }

  /// A row of a panel in `saved`, which has only the panel's `used` columns.
  [[nodiscard]] T* saved(Index panel, Index row) const {
    return &p_.saved(matrix_, 0, 0) + Lower::elements(p_.r, panel) +
           ((row - (panel * w)) * used(panel));
  }

  // The rest of a matrix's scratch memory, in forward and in backward.
  /// With tau on its diagonal.
  [[nodiscard]] double* gram(Index panel) const {
    return reinterpret_cast<double*>(rest_) + (panel * square);
  }
  /// Without its last panel, which only one strip adds to and which waits in the result.
  [[nodiscard]] Lower dv() const { return {rest_, v_.rows}; }
  [[nodiscard]] Lower z_transposed() const { return {dv().end(strips_ - 1), strips_ * w}; }
  [[nodiscard]] Lower y_transposed() const { return {z_transposed().end(strips_), strips_ * w}; }
  [[nodiscard]] T* minus_tau(Index panel) const {
    return y_transposed().end(strips_) + (2 * panel * w);
  }
  /// The strip that may add to this panel of dV next.
  [[nodiscard]] Turn* turn(Index panel) const {
    return reinterpret_cast<Turn*>(minus_tau(panel) + w);
  }

  /// Takes rows `first` up to `last` of a strip. Those past the matrix's `height` become zero.
  template <typename Element>
  void load(T* to, const Matrices<Element>& from, Index height, Index strip, Index first,
            Index last) const {
    const Index rows = least(last, height) - first;
    Strip::load(to, rows, used(strip), &from(matrix_, first, strip * w), from.row_stride,
                from.column_stride, &from(p_.b - 1, height - 1, p_.r - 1));
    Strip::clear(to + (rows * w), last - first - rows);
  }

  static void make_lower(T* top, Index rows, T diagonal) {
    for (int i = 0; i < w; ++i) {
      const T own = i < rows ? diagonal : 0;
      for (int k = 0; k < w; ++k) {
        const T below = top[(i * w) + k];
        top[(i * w) + k] = k < i ? below : (k == i ? own : 0);
      }
    }
  }

  /// Adds some rows' share, and keeps what that rounds away in `lost` (Kahan 1965).
  static void add_gram(double* sums, double* lost, const double* v, Index rows, Index count) {
    for (Index k = 0; k < count; k += 2 * Wide::width) {
      const Index last = least(k + (2 * Wide::width), count);
      Wide::add_dots(lost + k, last, last - k, v, v + k, rows);
    }
    for (int n = 0; n < square; ++n) {
      const double sum = sums[n] + lost[n];
      lost[n] -= sum - sums[n];
      sums[n] = sum;
    }
  }

  void pack_with_gram(Index panel) {
    double* const products = gram(panel);
    auto* const wide = reinterpret_cast<double*>(work_);
    alignas(bytes) double lost[square];
    Wide::clear_square(products);
    Wide::clear_square(lost);
    // Where double is no wider than T, only short sums round little enough.
    constexpr Index run = sizeof(T) < sizeof(double) ? chunk : 16;
    for (Index row = panel * w; row < p_.d; row += chunk) {
      T* const v = v_.at(panel, row);
      const Index rows = least(chunk, p_.d - row);
      load(v, p_.vectors, p_.d, panel, row, least(row + chunk, v_.rows));
      if (row == panel * w) make_lower(v, used(panel), 1);
      for (Index n = 0; n < rows * w; ++n) wide[n] = v[n];
      for (Index n = 0; n < rows; n += run)
        add_gram(products, lost, wide + (n * w), least(run, rows - n), used(panel));
    }
    for (Index i = 0; i < used(panel); ++i) {
      double& diagonal = products[(i * w) + i];
      if (!p_.has_tau()) p_.note_squared_norm(diagonal);
      diagonal = p_.has_tau() ? p_.tau(matrix_, 0, (panel * w) + i) : 2 / diagonal;
    }
  }

  void pack_with_z(Index panel) {
    const Index top = panel * w;
    load(v_.at(panel, top), p_.vectors, p_.d, panel, top, v_.rows);
    make_lower(v_.at(panel, top), used(panel), 1);
    T* const z = z_transposed().at(panel, top);
    Strip::load(z, p_.r - top, used(panel), saved(panel, top), used(panel), 1,
                saved(panel, p_.r) - 1);
    Strip::clear(z + ((p_.r - top) * w), (strips_ * w) - p_.r);
    make_lower(z, used(panel), 1);
    for (Index i = 0; i < w; ++i)
      minus_tau(panel)[i] = i < used(panel) ? -saved(panel, top + i)[i] : 0;
    for (Index i = 0; !p_.has_tau() && i < used(panel); ++i)
      p_.note_squared_norm(-2 / minus_tau(panel)[i]);
    *turn(panel) = strips_ - 1;
  }

  /// Turns the dots of `count` reflectors with a strip into those that each finds in its turn, and
  /// gives -tau times these as `steps`. `gram` has tau on its diagonal, and is read above it.
  template <Direction direction, typename Entry>
  static void solve(T* dots, T* steps, const Entry* gram, Index stride, Index count) {
    constexpr bool down = direction == Direction::forward;
    using Half [[gnu::vector_size(bytes * sizeof(T) / 8), gnu::may_alias]] = T;
    using Doubles [[gnu::vector_size(bytes)]] = double;
    constexpr int vectors = w * 8 / bytes;
    Doubles taken[w][vectors];
    for (Index turn = 0; turn < count; ++turn) {
      const Index i = down ? count - 1 - turn : turn;
      auto* const dot = reinterpret_cast<Half*>(dots + (i * w));
      auto* const step = reinterpret_cast<Half*>(steps + (i * w));
      Doubles sums[vectors];
      for (int c = 0; c < vectors; ++c) sums[c] = __builtin_convertvector(dot[c], Doubles);
      for (Index n = 0; n < turn; ++n) {
        const double product = gram[down ? (i * stride) + count - 1 - n : (n * stride) + i];
        for (int c = 0; c < vectors; ++c) sums[c] += product * taken[n][c];
      }
      const double minus_tau = -gram[(i * stride) + i];
      for (int c = 0; c < vectors; ++c) {
        taken[turn][c] = minus_tau * sums[c];
        dot[c] = __builtin_convertvector(sums[c], Half);
        step[c] = __builtin_convertvector(taken[turn][c], Half);
      }
    }
  }

  void add_panel(Index strip, Index panel, Index row, const T* steps) {
    Strip::add_product(work(row), least(chunk, p_.d - row), used(strip), v_.at(panel, row), steps,
                       used(panel));
  }

  void add_dots(Index strip, Index panel, Index row, T* dots) const {
    Strip::add_dots(dots, used(panel), used(strip), v_.at(panel, row), work(row),
                    least(chunk, p_.d - row));
  }

  void save_z(Index strip, Index panel, const T* z) const {
    alignas(bytes) T rows[square];
    Strip::transpose(rows, z);
    if (panel == strip) Strip::set_upper(rows, gram(panel));
    Strip::store(saved(panel, strip * w), used(panel), used(strip), used(panel), rows);
  }

  void start_from_identity(Index strip, Index row) {
    Strip::clear(work(row), least(chunk, v_.rows - row));
    for (Index i = 0; row == strip * w && i < used(strip); ++i) work(row)[(i * w) + i] = 1;
  }

  /// Last panel first, as in LAPACK's orgqr: until a panel's turn, its own rows are the identity's.
  void reflect_identity(Index strip) {
    alignas(bytes) T dots[square];
    alignas(bytes) T steps[square];
    Strip::clear(work_, strip * w);
    Strip::transpose(dots, v_.at(strip, strip * w));
    for (Index panel = strip; panel >= 0; --panel) {
      solve<Direction::forward>(dots, steps, gram(panel), w, used(panel));
      save_z(strip, panel, dots);
      Strip::clear_square(dots);
      for (Index row = panel * w; row < p_.d; row += chunk) {
        if (panel == strip) start_from_identity(strip, row);
        add_panel(strip, panel, row, steps);
        if (panel > 0) {
          add_dots(strip, panel - 1, row, dots);
        } else {
          Strip::store(&p_.q(matrix_, row, strip * w), p_.r, least(chunk, p_.d - row), used(strip),
                       work(row));
        }
      }
    }
  }

  void add_gradient(Index strip, Index panel, Index row) {
    alignas(bytes) T spare[chunk * w];
    const Index rows = least(chunk, p_.d - row);
    T* const sums = panel < strips_ - 1 ? dv().at(panel, row) : spare;
    if (strip == strips_ - 1) Strip::clear(sums, least(chunk, v_.rows - row));
    Strip::add_product(sums, rows, used(panel), work(row), z_transposed().at(panel, strip * w),
                       used(strip));
    if (sums == spare)
      Strip::store(&p_.dvectors(matrix_, row, panel * w), p_.r, rows, used(panel), sums);
  }

  /// First panel first. Each panel of dV gains G Z^T, with G as it finds it. The strips take turns
  /// at that, from the last down, so the sum has one order on any number of threads.
  void reflect_gradient(Index strip) {
    alignas(bytes) T dots[square];
    alignas(bytes) T steps[square];
    for (Index panel = 0; panel <= strip; ++panel) {
      while (__atomic_load_n(turn(panel), __ATOMIC_ACQUIRE) != strip) ::sched_yield();
      Strip::clear_square(dots);
      for (Index row = panel * w; row < p_.d; row += chunk) {
        const Index last = least(row + chunk, v_.rows);
        if (panel > 0) {
          add_panel(strip, panel - 1, row, steps);
        } else {
          load(work(row), p_.dq, p_.d, strip, row, last);
        }
        add_dots(strip, panel, row, dots);
        add_gradient(strip, panel, row);
      }
      __atomic_store_n(turn(panel), strip - 1, __ATOMIC_RELEASE);
      solve<Direction::backward>(dots, steps, saved(panel, panel * w), used(panel), used(panel));
      Strip::transpose(y_transposed().at(panel, strip * w), dots);
    }
  }

  /// The square of -D W in the rows of `other` and the columns of `panel`, which is no later one.
  void couple(T* sums, Index other, Index panel) const {
    Strip::clear_square(sums);
    for (Index row = other * w; row < p_.r; row += chunk) {
      Strip::add_dots(sums, used(other), used(panel), z_transposed().at(other, row),
                      y_transposed().at(panel, row), least(chunk, p_.r - row));
    }
    if (other == panel) {
      alignas(bytes) T mirrored[square];
      Strip::transpose(mirrored, sums);
      Strip::set_upper(sums, mirrored);
      for (Index i = 0; p_.has_tau() && i < used(panel); ++i) {
        p_.dtau(matrix_, 0, (panel * w) + i) = -sums[(i * w) + i];
        sums[(i * w) + i] = 0;
      }
    }
    Strip::scale_rows(sums, minus_tau(other));
  }

  /// Adds E Y^T - V D W. The earlier panels of V are left out, since G has them already.
  void finish_gradient(Index panel) {
    const Index top = panel * w;
    for (Index other = panel; other < strips_; ++other)
      couple(work_ + (other * square), other, panel);
    for (Index row = top; top + w < p_.r && row < top + w; ++row)
      __builtin_memset(&p_.dvectors(matrix_, row, top + w), 0, (p_.r - top - w) * sizeof(T));
    for (Index row = top; row < p_.d; row += chunk) finish_rows(panel, row);
  }

  void finish_rows(Index panel, Index row) {
    alignas(bytes) T spare[chunk * w];
    const Index end = least(row + chunk, p_.d);
    T* const sums = panel < strips_ - 1 ? dv().at(panel, row) : spare;
    if (sums == spare) load(sums, p_.dvectors, p_.d, panel, row, least(row + chunk, v_.rows));
    if (row < p_.r) {
      const T* const y = y_transposed().at(panel, row);
      for (Index n = 0; n < (least(end, p_.r) - row) * w; ++n) sums[n] += y[n];
    }
    for (Index other = panel; other * w < least(end, p_.r); ++other) {
      const Index start = row > other * w ? row : other * w;
      Strip::add_product(sums + ((start - row) * w), end - start, used(panel), v_.at(other, start),
                         work_ + (other * square), used(other));
    }
    if (row == panel * w) make_lower(sums, w, 0);
    Strip::store(&p_.dvectors(matrix_, row, panel * w), p_.r, end - row, used(panel), sums,
                 minus_tau(panel));
  }

  const Problem<T>& p_;
  Index matrix_;
  Index strips_;
  T* work_;
  Lower v_;
  T* rest_;
};

// NOLINTEND(modernize-avoid-c-arrays)

template <typename T, int bytes>
Index PanelKernel<T, bytes>::matrix_bytes(const Problem<T>& problem, Direction direction) {
  return Panels<T, bytes>::matrix_bytes(problem.d, problem.r, direction);
}

template <typename T, int bytes>
Index PanelKernel<T, bytes>::thread_bytes(const Problem<T>& problem) {
  return Panels<T, bytes>::thread_bytes(problem.d, problem.r);
}

template <typename T, int bytes>
Index PanelKernel<T, bytes>::tasks(const Problem<T>& problem) {
  return Panels<T, bytes>::strips_in(problem.r);
}

template <typename T, int bytes>
void PanelKernel<T, bytes>::run(const Problem<T>& problem, Direction direction, Index matrix,
                                int step, Index task, Scratch scratch) {
  Panels<T, bytes> panels{problem, matrix, scratch.of_matrix, scratch.of_thread};
  direction == Direction::forward ? panels.forward(step, task) : panels.backward(step, task);
}

}  // namespace ksweep::kernels::cpu
