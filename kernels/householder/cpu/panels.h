#pragma once

#include "kernels/householder/cpu/kernels.h"
#include "kernels/householder/cpu/strips.h"

namespace ksweep::kernels::cpu {

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd.h.

/// The matrix products of problem.h, for one matrix. A panel is a strip of V, and meets each strip
/// of the columns C as in wy.h. Its Gram matrix and its triangular solve are in double, which keeps
/// nearly parallel reflectors as orthogonal as one at a time would.
///
/// `saved` holds Z^T below the diagonal, tau on it, and each panel's Gram matrix above it.
template <typename T, int bytes>
class Panels {
  static constexpr int w = 2 * bytes / sizeof(T);
  static constexpr Index square = w * w;
  using Strip = Strips<T, bytes>;
  /// Rows that a pass takes at a time, so that its next product finds them in the L1 cache.
  static constexpr Index chunk = 96;
  /// Rows of dV to a task.
  static constexpr Index band = w > 16 ? 96 : 48;

  /// A lower triangular matrix as strips, each of which starts at its own diagonal square.
  struct Lower {
    T* data;
    Index rows;  ///< A multiple of w.

    static Index elements(Index rows, Index strips) {
      return (strips * rows * w) - (strips * (strips - 1) / 2 * square);
    }
    [[nodiscard]] T* at(Index strip, Index row) const {
      return data + elements(rows, strip) + ((row - (strip * w)) * w);
    }
  };

 public:
  static Index strips_in(Index count) { return (count + w - 1) / w; }

  static Index matrix_bytes(Index d, Index r, Direction direction) {
    const Index n = strips_in(r);
    const Index v_and_tau = Lower::elements(strips_in(d) * w, n) + (n * w);
    if (direction == Direction::forward)
      return (v_and_tau * sizeof(T)) + (n * square * sizeof(double));
    return (v_and_tau + (2 * Lower::elements(n * w, n)) + (n * n * square)) * sizeof(T);
  }

  static Index thread_bytes(Index d, Index r, Direction direction) {
    const Index strip = strips_in(d) * square * sizeof(T);
    const Index other = direction == Direction::forward ? chunk * w * sizeof(double)
                                                        : (strips_in(r) + 1) * band * w * sizeof(T);
    return strip > other ? strip : other;
  }

  static Index tasks(Index d, Index r, Direction direction, int step) {
    if (direction == Direction::forward) return step < 2 ? strips_in(r) : 0;
    if (step == 3) return (d + band - 1) / band;
    return step < 3 ? strips_in(r) : 0;
  }

  Panels(const Problem<T>& problem, Index matrix, void* of_matrix, void* of_thread)
      : p_(problem),
        matrix_(matrix),
        strips_(strips_in(p_.r)),
        work_(static_cast<T*>(of_thread)),
        minus_tau_(static_cast<T*>(of_matrix)),
        v_{minus_tau_ + (strips_ * w), strips_in(p_.d) * w},
        rest_(v_.data + Lower::elements(v_.rows, strips_)) {}

  void forward(int step, Index task) {
    if (step == 0) pack_with_gram(task);
    if (step == 1) reflect_identity(strips_ - 1 - task);
  }

  void backward(int step, Index task) {
    if (step == 0) pack_with_z(task);
    if (step == 1) reflect_gradient(strips_ - 1 - task);
    if (step == 2) couple(task);
    if (step == 3) gradient_rows((tasks(p_.d, p_.r, Direction::backward, 3) - 1 - task) * band);
  }

 private:
  static Index least(Index a, Index b) { return a < b ? a : b; }
  [[nodiscard]] Index used(Index strip) const { return least(w, p_.r - (strip * w)); }

  // The rest of a matrix's scratch memory, in forward and in backward.
  /// With tau on its diagonal.
  [[nodiscard]] double* gram(Index panel) const {
    return reinterpret_cast<double*>(rest_) + (panel * square);
  }
  [[nodiscard]] Lower z_transposed() const { return {rest_, strips_ * w}; }
  [[nodiscard]] Lower y_transposed() const {
    return {rest_ + Lower::elements(strips_ * w, strips_), strips_ * w};
  }
  /// A square of -D W.
  [[nodiscard]] T* coupling(Index row_strip, Index strip) const {
    return rest_ + (2 * Lower::elements(strips_ * w, strips_)) +
           (((strip * strips_) + row_strip) * square);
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

  void pack_with_gram(Index panel) {
    using Wide = Strips<double, bytes, w>;
    double* const products = gram(panel);
    auto* const wide = reinterpret_cast<double*>(work_);
    Wide::clear(products, w);
    for (Index row = panel * w; row < p_.d; row += chunk) {
      T* const v = v_.at(panel, row);
      const Index rows = least(chunk, p_.d - row);
      load(v, p_.vectors, p_.d, panel, row, least(row + chunk, v_.rows));
      if (row == panel * w) make_lower(v, used(panel), 1);
      for (Index n = 0; n < rows * w; ++n) wide[n] = v[n];
      for (Index k = 0; k < used(panel); k += 2 * Wide::width) {
        const Index last = least(k + (2 * Wide::width), used(panel));
        Wide::add_dots(products + k, last, last - k, wide, wide + k, rows);
      }
    }
    for (Index i = 0; i < used(panel); ++i) {
      double& diagonal = products[(i * w) + i];
      diagonal = p_.has_tau() ? p_.tau(matrix_, 0, (panel * w) + i) : 2 / diagonal;
    }
  }

  void pack_with_z(Index panel) {
    const Index top = panel * w;
    load(v_.at(panel, top), p_.vectors, p_.d, panel, top, v_.rows);
    make_lower(v_.at(panel, top), used(panel), 1);
    load(z_transposed().at(panel, top), p_.saved, p_.r, panel, top, strips_ * w);
    make_lower(z_transposed().at(panel, top), used(panel), 1);
    for (Index i = top; i < top + w; ++i) minus_tau_[i] = i < p_.r ? -p_.saved(matrix_, i, i) : 0;
  }

  /// Turns the dots of `count` reflectors with a strip into those that each finds in its turn, and
  /// gives -tau times these as `steps`. `gram` has tau on its diagonal, and is read above it.
  template <Direction direction, typename Entry>
  static void solve(T* dots, T* steps, const Entry* gram, Index stride, Index count) {
    constexpr bool down = direction == Direction::forward;
    using Half [[gnu::vector_size(bytes * sizeof(T) / 8), gnu::may_alias]] = T;
    using Wide [[gnu::vector_size(bytes)]] = double;
    constexpr int vectors = w * 8 / bytes;
    Wide taken[w][vectors];
    for (Index turn = 0; turn < count; ++turn) {
      const Index i = down ? count - 1 - turn : turn;
      auto* const dot = reinterpret_cast<Half*>(dots + (i * w));
      auto* const step = reinterpret_cast<Half*>(steps + (i * w));
      Wide sums[vectors];
      for (int c = 0; c < vectors; ++c) sums[c] = __builtin_convertvector(dot[c], Wide);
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
    Strip::add_product(
        work_ + (row * w), least(chunk, p_.d - row), used(strip),
        [v = v_.at(panel, row)](Index /*only*/) { return v; }, steps, used(panel));
  }

  void add_dots(Index strip, Index panel, Index row, T* dots) const {
    Strip::add_dots(dots, used(panel), used(strip), v_.at(panel, row), work_ + (row * w),
                    least(chunk, p_.d - row));
  }

  void save_z(Index strip, Index panel, const T* z) const {
    alignas(bytes) T rows[square];
    Strip::transpose(rows, z);
    const double* const products = gram(panel);
    for (int i = 0; panel == strip && i < w; ++i) {
      for (int k = 0; k < w; ++k) {
        const T below = rows[(i * w) + k];
        const auto above = static_cast<T>(products[(i * w) + k]);
        rows[(i * w) + k] = k < i ? below : above;
      }
    }
    Strip::store(&p_.saved(matrix_, strip * w, panel * w), p_.r, used(strip), used(panel), rows);
  }

  /// Last panel first, as in LAPACK's orgqr: until a panel's turn, its own rows are the identity's.
  void reflect_identity(Index strip) {
    alignas(bytes) T dots[square];
    alignas(bytes) T steps[square];
    Strip::clear(work_, v_.rows);
    for (Index i = 0; i < used(strip); ++i) work_[(strip * square) + (i * w) + i] = 1;
    Strip::transpose(dots, v_.at(strip, strip * w));
    for (Index panel = strip; panel >= 0; --panel) {
      solve<Direction::forward>(dots, steps, gram(panel), w, used(panel));
      save_z(strip, panel, dots);
      Strip::clear(dots, w);
      for (Index row = panel * w; row < p_.d; row += chunk) {
        add_panel(strip, panel, row, steps);
        if (panel > 0) {
          add_dots(strip, panel - 1, row, dots);
        } else {
          Strip::store(&p_.q(matrix_, row, strip * w), p_.r, least(chunk, p_.d - row), used(strip),
                       work_ + (row * w));
        }
      }
    }
  }

  void reflect_gradient(Index strip) {
    alignas(bytes) T dots[square];
    alignas(bytes) T steps[square];
    for (Index panel = 0; panel <= strip; ++panel) {
      Strip::clear(dots, w);
      for (Index row = panel * w; row < p_.d; row += chunk) {
        if (panel > 0) {
          add_panel(strip, panel - 1, row, steps);
        } else {
          load(work_ + (row * w), p_.dq, p_.d, strip, row, least(row + chunk, v_.rows));
        }
        add_dots(strip, panel, row, dots);
      }
      solve<Direction::backward>(dots, steps, &p_.saved(matrix_, panel * w, panel * w), p_.r,
                                 used(panel));
      Strip::transpose(y_transposed().at(panel, strip * w), dots);
    }
  }

  /// The squares of W down to the diagonal of one strip, and their mirror images.
  void couple(Index strip) {
    const Index top = strip * w;
    alignas(bytes) T sums[square];
    alignas(bytes) T mirrored[square];
    for (Index other = 0; other <= strip; ++other) {
      Strip::clear(sums, w);
      for (Index row = top; row < p_.r; row += chunk) {
        Strip::add_dots(sums, used(other), used(strip), y_transposed().at(other, row),
                        z_transposed().at(strip, row), least(chunk, p_.r - row));
      }
      Strip::transpose(mirrored, sums);
      scale_rows(coupling(strip, other), mirrored, strip);
      if (other < strip) scale_rows(coupling(other, strip), sums, other);
    }
    T* const own = coupling(strip, strip);
    for (int i = 0; i < w; ++i) {
      for (int k = 0; k < w; ++k) {
        const T below = own[(i * w) + k];
        const T above = minus_tau_[top + i] * sums[(i * w) + k];
        own[(i * w) + k] = k < i ? below : above;
      }
    }
    for (Index i = 0; p_.has_tau() && i < used(strip); ++i) {
      p_.dtau(matrix_, 0, top + i) = -sums[(i * w) + i];
      own[(i * w) + i] = 0;
    }
  }

  void scale_rows(T* to, const T* from, Index strip) const {
    for (int i = 0; i < w; ++i) {
      const T factor = minus_tau_[(strip * w) + i];
      for (int k = 0; k < w; ++k) to[(i * w) + k] = factor * from[(i * w) + k];
    }
  }

  void gradient_rows(Index first) {
    const Index last = least(first + band, v_.rows);
    T* const sums = work_ + (strips_ * band * w);
    for (Index strip = 0; strip < strips_; ++strip)
      load(work_ + (strip * band * w), p_.dq, p_.d, strip, first, last);
    for (Index strip = 0; strip < strips_; ++strip) {
      const Index top = strip * w;
      Strip::clear(sums, last - first);
      const Index start = first > top ? first : top;
      for (Index row = start; row < least(last, strips_ * w); row += w)
        __builtin_memcpy(sums + ((row - first) * w), y_transposed().at(strip, row),
                         sizeof(T[square]));
      if (start < last) add_gradient(sums + ((start - first) * w), strip, first, start);
      if (top >= first && top < last) make_lower(sums + ((top - first) * w), w, 0);
      Strip::store(&p_.dvectors(matrix_, first, top), p_.r, least(last, p_.d) - first, used(strip),
                   sums, minus_tau_ + top);
    }
  }

  /// dQ Z^T - V D W, for the rows from `start` on of the band at `first`. A few strips at a time
  /// keep the right factor in the L1 cache, and the sums short.
  void add_gradient(T* sums, Index strip, Index first, Index start) const {
    constexpr Index deep = 128 / w;
    const Index end = least(first + band, p_.d);
    for (Index k = strip; k < strips_; k += deep) {
      const T* const dq = work_ + (((k * band) + start - first) * w);
      Strip::add_product(
          sums, end - start, used(strip), [dq](Index n) { return dq + (n * band * w); },
          z_transposed().at(strip, k * w), least(deep * w, p_.r - (k * w)));
    }
    for (Index k = 0; k * w < least(end, p_.r); k += deep) {
      // Where V is triangular, each square of rows ends at its diagonal.
      const Index rows = start >= (least(k + deep, strips_) - 1) * w ? band : w;
      for (Index row = start > k * w ? start : k * w; row < end; row += rows) {
        Strip::add_product(
            sums + ((row - start) * w), least(rows, end - row), used(strip),
            [v = v_, k, row](Index n) { return v.at(k + n, row); }, coupling(k, strip),
            least(deep * w, least(p_.r, row + w) - (k * w)));
      }
    }
  }

  const Problem<T>& p_;
  Index matrix_;
  Index strips_;
  T* work_;
  T* minus_tau_;  ///< Backward's.
  Lower v_;
  T* rest_;
};

// NOLINTEND(modernize-avoid-c-arrays)

template <typename T, int bytes>
Index PanelKernel<T, bytes>::matrix_bytes(const Problem<T>& problem, Direction direction) {
  return Panels<T, bytes>::matrix_bytes(problem.d, problem.r, direction);
}

template <typename T, int bytes>
Index PanelKernel<T, bytes>::thread_bytes(const Problem<T>& problem, Direction direction) {
  return Panels<T, bytes>::thread_bytes(problem.d, problem.r, direction);
}

template <typename T, int bytes>
Index PanelKernel<T, bytes>::tasks(const Problem<T>& problem, Direction direction, int step) {
  return Panels<T, bytes>::tasks(problem.d, problem.r, direction, step);
}

template <typename T, int bytes>
void PanelKernel<T, bytes>::run(const Problem<T>& problem, Direction direction, Index matrix,
                                int step, Index task, Scratch scratch) {
  Panels<T, bytes> panels{problem, matrix, scratch.of_matrix, scratch.of_thread};
  direction == Direction::forward ? panels.forward(step, task) : panels.backward(step, task);
}

}  // namespace ksweep::kernels::cpu
