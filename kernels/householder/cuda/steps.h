#pragma once

#include <variant>

#include "kernels/householder/problem.h"

/// The kernels between the matrix products of cuda/wy.h. Thread n of `count()` needs no other.
namespace ksweep::kernels::cuda {

/// The n-th element of a contiguous batch.
struct Position {
  Index matrix;
  Index row;
  Index column;

  KSWEEP_HOST_DEVICE Position(Index n, Index rows, Index columns)
      : matrix(n / columns / rows), row(n / columns % rows), column(n % columns) {}
};

/// How the reflectors are cut up. The last panel is filled with zeros.
template <typename T>
struct Panelled {
  Problem<T> p;
  Index width;
  Index panels;
  T* tau;  ///< `width` for each panel of each matrix.

  [[nodiscard]] KSWEEP_HOST_DEVICE T tau_of(Index matrix, Index i) const {
    return tau[(matrix * panels * width) + i];
  }
};

/// V, as a batch of its d x width panels.
template <typename T>
struct PackPanels {
  Panelled<T> of;
  T* packed;

  [[nodiscard]] Index count() const { return of.p.b * of.panels * of.p.d * of.width; }
  KSWEEP_HOST_DEVICE void operator()(Index n) const {
    const auto [panel, row, c] = Position{n, of.p.d, of.width};
    const Index i = (panel % of.panels * of.width) + c;
    packed[n] = i < of.p.r ? of.p.v(panel / of.panels, row, i) : 0;
  }
};

/// The upper triangle of each panel's Gram matrix, in `parts` sums that share the rows. Short runs
/// in T round little, and spare a GPU whose doubles are slow.
template <typename T>
struct GramParts {
  Panelled<T> of;
  const T* packed;
  Index parts;
  double* sums;

  [[nodiscard]] Index count() const { return of.p.b * of.panels * parts * of.width * of.width; }
  KSWEEP_HOST_DEVICE void operator()(Index n) const {
    const auto [square, i, k] = Position{n, of.width, of.width};
    const Index panel = square / parts;
    const T* const v = packed + (panel * of.p.d * of.width);
    double sum = 0;
    for (Index row = (panel % of.panels * of.width) + (square % parts); i <= k && row < of.p.d;) {
      T run = 0;
      for (int step = 0; step < 8 && row < of.p.d; ++step, row += parts)
        run += v[(row * of.width) + i] * v[(row * of.width) + k];
      sum += run;
    }
    sums[n] = sum;
  }
};

/// Adds the parts up in the first, and fills both of its triangles. Tau takes the diagonal's place.
template <typename T>
struct SumGram {
  Panelled<T> of;
  Index parts;
  double* sums;

  [[nodiscard]] Index count() const { return of.p.b * of.panels * of.width * of.width; }
  KSWEEP_HOST_DEVICE void operator()(Index n) const {
    const auto [panel, i, k] = Position{n, of.width, of.width};
    if (i > k) return;
    double* const square = sums + (panel * parts * of.width * of.width);
    const double* const first = square + (i * of.width) + k;
    double sum = 0;
    for (Index part = 0; part < parts; ++part) sum += first[part * of.width * of.width];
    if (i == k) {
      const Index column = (panel % of.panels * of.width) + i;
      if (column < of.p.r) sum = of.p.has_tau() ? of.p.tau(panel / of.panels, 0, column) : 2 / sum;
      of.tau[(panel * of.width) + i] = static_cast<T>(sum);
    }
    square[(i * of.width) + k] = square[(k * of.width) + i] = sum;
  }
};

/// -V D; the working columns, which are E in forward and dQ in backward; and zeros for their dots.
template <typename T>
struct Start {
  Panelled<T> of;
  Direction direction;
  T* scaled;
  T* work;
  T* dots;

  [[nodiscard]] Index count() const { return of.p.b * of.p.d * of.p.r; }
  KSWEEP_HOST_DEVICE void operator()(Index n) const {
    const auto [matrix, row, i] = Position{n, of.p.d, of.p.r};
    scaled[n] = -of.tau_of(matrix, i) * of.p.v(matrix, row, i);
    work[n] = direction == Direction::forward ? static_cast<T>(row == i) : of.p.dq(matrix, row, i);
    if (row < of.p.r) dots[(((matrix * of.p.r) + row) * of.p.r) + i] = 0;
  }
};

/// Makes W of the upper triangle of Y Z^T, and takes dtau out of it.
template <typename T>
struct Mirror {
  Problem<T> p;
  T* w;

  [[nodiscard]] Index count() const { return p.b * p.r * p.r; }
  KSWEEP_HOST_DEVICE void operator()(Index n) const {
    const auto [matrix, k, i] = Position{n, p.r, p.r};
    if (k > i) w[n] = w[(((matrix * p.r) + i) * p.r) + k];
    if (k != i || !p.has_tau()) return;
    p.dtau(matrix, 0, i) = -w[n];
    w[n] = 0;
  }
};

/// Makes dV of dQ Z^T - V D W.
template <typename T>
struct Finish {
  Panelled<T> of;
  const T* y;

  [[nodiscard]] Index count() const { return of.p.b * of.p.d * of.p.r; }
  KSWEEP_HOST_DEVICE void operator()(Index n) const {
    const Index r = of.p.r;
    const auto [matrix, row, i] = Position{n, of.p.d, r};
    T& gradient = of.p.dvectors(matrix, row, i);
    if (row <= i) {
      gradient = 0;
      return;
    }
    if (row < r) gradient += y[(((matrix * r) + i) * r) + row];
    gradient = gradient * -of.tau_of(matrix, i) * of.p.shrink_factor(matrix, i);
  }
};

template <typename T>
using Step = std::variant<PackPanels<T>, GramParts<T>, SumGram<T>, Start<T>, Mirror<T>, Finish<T>>;

}  // namespace ksweep::kernels::cuda
