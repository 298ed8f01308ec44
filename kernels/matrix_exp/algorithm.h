#pragma once

#include "kernels/matrix_exp/problem.h"

/// The one algorithm of all our paths: exp(A) = T(A / 2^s)^(2^s), where T is Taylor's polynomial of
/// degree 8 in three products (Sastre 2018).
///
/// - s comes from the norm of A^2, which can be far below the square of A's (Al-Mohy and Higham
///   2009).
/// - A matrix that is being squared is X = N + diag(x), where N has zeros on its diagonal. Beside x
///   it keeps x - 1, so that nothing is lost while X is near the identity. A needless squaring
///   therefore costs time and no accuracy.
/// - The derivative in a direction follows each product with two more. It is linear in the
///   direction, whose size has no say in s.
///
/// An *algebra* does this arithmetic for one matrix, or for several side by side. Its `Matrix` is a
/// matrix or a handle to one, and its `Scalar` has a number for each matrix. It has:
///
///     scratch(i)                     one of `scratch_matrices` matrices
///     stage(k, spare)                where X is kept before squaring k: `spare`, unless it is
///     saved is_saved(k)                    whether an earlier call has left X there load(out,
///     from), store(x), store_squared(x) norm(a, weight)                the 1-norm of weight a
///     halvings(norm, limit, shrink)  as `count_halvings` below
///     agree_on(halvings)             saves them, or replaces them with the saved ones
///     most(count)                    the largest count, as an int
///     scale(a, factor)
///     combine(out, p, a, q, b)       out = p a + q b, plus r c if those follow
///     multiply(out, a, b)            out = a b, plus c d if two more matrices follow
///     multiply_add(out, sum, ...)    the same, plus `sum`
///     square(out, x)                 out = N N + (x_i + x_j) N_ij
///     derive_square(out, x, dx)      out = (X dx + dx X) / 2
///     set_diagonal(out, x, next)     moves out's diagonal, through `next`, to its two extra rows
///     keep_finished(out, old, done)  out = old, for the matrices that need no more squarings
namespace ksweep::kernels::exponential {

// NOLINTBEGIN(readability-redundant-typename): nvcc needs the keyword.

[[gnu::always_inline]] KSWEEP_HOST_DEVICE constexpr int scratch_matrices(bool derives) {
  return derives ? 8 : 4;
}

template <typename Scalar>
struct Halvings {
  Scalar count;
  Scalar factor;  ///< 2^-count.
};

template <typename Scalar>
struct Diagonal {
  Scalar x;
  Scalar less_one;
};

/// How often a matrix must be halved for `norm` to be within `limit`, if each halving multiplies
/// that norm by `shrink`. Zero if it is not finite. `any` tells whether a comparison holds
/// anywhere.
template <typename T, typename Scalar, typename Any>
[[gnu::always_inline]] KSWEEP_HOST_DEVICE inline Halvings<Scalar> count_halvings(Scalar norm,
                                                                                 T limit, T shrink,
                                                                                 const Any& any) {
  const Scalar zero{};
  Halvings<Scalar> halvings{zero, zero + 1};
  norm = norm * 0 == zero ? norm : zero;
  while (any(norm > limit)) {
    halvings.count = norm > limit ? halvings.count + 1 : halvings.count;
    halvings.factor = norm > limit ? halvings.factor / 2 : halvings.factor;
    norm *= shrink;
  }
  return halvings;
}

template <typename T>
struct Constants {
  static constexpr bool is_single = sizeof(T) == 4;
  /// Norms are taken of this multiple of a matrix, so that finite elements give a finite norm.
  static constexpr T weight = 0x1p-20;
  /// The square of a matrix with this norm is finite.
  static constexpr T largest_norm = static_cast<T>(is_single ? 0x1p60 : 0x1p500);
  /// theta^2, where theta^8 / 8! is half a rounding. That is the first term which T's derivative
  /// lacks.
  static constexpr T largest_square = is_single ? 0.2214 : 0.001454;
  /// A smaller square counts as this, which takes three squarings. T alone is zero wherever A's
  /// graph has no path of eight steps, as between the far states of a Markov chain.
  static constexpr T least_square = 32 * largest_square;

  // With Y = c1 B^2 (B^2 + 4 B), T(B) - I is (Y + c3 B^2 + c4 B) (Y + c5 B^2) + c6 Y + B^2 / 2 + B.
  // These make its powers of B from the third on those of Taylor's series. Y is kept without c1.
  static constexpr double c1 = 4.980119205559973e-3;
  static constexpr double c3 = 7.665265321119147e-2;
  static constexpr double c4 = 8.765009801785554e-1;
  static constexpr double c5 = 1.225521150112075e-1;
  static constexpr double c6 = 2.974307204847627;
};

/// The terms of T(B), or their derivatives.
template <typename Matrix>
struct Terms {
  Matrix b;
  Matrix b2;
  Matrix p;
  Matrix y;
};

/// Afterwards T(B) - I is p y + b, and b2 is free.
template <typename T, typename Algebra, typename Matrix>
[[gnu::always_inline]] KSWEEP_HOST_DEVICE inline void make_factors(Algebra& m, Terms<Matrix>& t) {
  using C = Constants<T>;
  m.combine(t.p, static_cast<T>(C::c1), t.y, static_cast<T>(C::c3), t.b2, static_cast<T>(C::c4),
            t.b);
  m.combine(t.b, static_cast<T>(C::c6 * C::c1), t.y, T{0.5}, t.b2, T{1}, t.b);
  m.combine(t.y, static_cast<T>(C::c1), t.y, static_cast<T>(C::c5), t.b2);
}

/// Leaves A / 2^s and its square in `t`, and gives s.
template <typename T, typename Algebra, typename Matrix>
[[gnu::always_inline]] KSWEEP_HOST_DEVICE inline typename Algebra::Scalar scale_down(
    Algebra& m, Terms<Matrix>& t) {
  using C = Constants<T>;
  const auto first = m.halvings(m.norm(t.b, C::weight), C::largest_norm * C::weight, T{0.5});
  m.scale(t.b, first.factor);
  m.multiply(t.b2, t.b, t.b);
  constexpr T limit = C::largest_square * C::weight;
  constexpr T least = C::least_square * C::weight;
  const typename Algebra::Scalar norm = m.norm(t.b2, C::weight);
  auto second = m.halvings(Algebra::choose(norm < least, (norm * 0) + least, norm), limit, T{0.25});
  m.agree_on(second);
  m.scale(t.b, second.factor);
  m.scale(t.b2, second.factor * second.factor);
  return first.count + second.count;
}

/// Takes an element of the diagonal of T(B) - I.
template <typename Algebra>
struct FirstDiagonal {
  using Scalar = typename Algebra::Scalar;

  [[gnu::always_inline]] KSWEEP_HOST_DEVICE Diagonal<Scalar> operator()(
      const Diagonal<Scalar>& /*old*/, const Scalar& element) const {
    return {element + 1, element};
  }
};

/// Takes an element of the diagonal of N N.
template <typename T, typename Algebra>
struct SquaredDiagonal {
  using Scalar = typename Algebra::Scalar;

  [[gnu::always_inline]] KSWEEP_HOST_DEVICE Diagonal<Scalar> operator()(
      const Diagonal<Scalar>& old, const Scalar& element) const {
    const Scalar less_one = (old.less_one * old.less_one + element) + (old.less_one + old.less_one);
    const Scalar x = (old.x * old.x) + element;
    const auto is_near_one = less_one * less_one < T{0.25};
    return {Algebra::choose(is_near_one, less_one + 1, x),
            Algebra::choose(is_near_one, less_one, x - 1)};
  }
};

/// `problem` has the `a` and the `direction` that the algebra loads.
template <typename T, bool derives, typename Algebra, typename Inputs>
[[gnu::always_inline]] KSWEEP_HOST_DEVICE inline void exponentiate(Algebra& m,
                                                                   const Inputs& problem) {
  using Matrix = typename Algebra::Matrix;
  constexpr int first = derives ? 4 : 0;
  Terms<Matrix> t{m.scratch(0), m.scratch(1), m.scratch(2), m.scratch(3)};
  Terms<Matrix> dt{m.scratch(first), m.scratch(first + 1), m.scratch(first + 2),
                   m.scratch(first + 3)};
  m.load(t.b, problem.a);
  const typename Algebra::Scalar squarings = scale_down<T>(m, t);
  m.combine(t.p, T{1}, t.b2, T{4}, t.b);
  m.multiply(t.y, t.b2, t.p);
  if constexpr (derives) {
    m.load(dt.b, problem.direction);
    m.multiply(dt.b2, t.b, dt.b, dt.b, t.b);
    m.combine(dt.p, T{1}, dt.b2, T{4}, dt.b);
    m.multiply(dt.y, dt.b2, t.p, t.b2, dt.p);
    make_factors<T>(m, dt);
  }
  make_factors<T>(m, t);
  if constexpr (derives) m.multiply_add(dt.b2, dt.b, dt.p, t.y, t.p, dt.y);

  const int most = m.most(squarings);
  Matrix x = m.stage(0, t.b2);
  if (!derives || (most > 0 && !m.is_saved(0))) {
    m.multiply_add(x, t.b, t.p, t.y);
    m.set_diagonal(x, x, FirstDiagonal<Algebra>{});
  }
  // In each of t and dt, b2 and b now take turns.
  const auto exchange = [](Terms<Matrix>& terms) {
    const Matrix spare = terms.b;
    terms.b = terms.b2;
    terms.b2 = spare;
  };
  for (int k = 0; k < most; ++k) {
    const auto done = squarings <= static_cast<T>(k);
    if constexpr (derives) {
      m.derive_square(dt.b, x, dt.b2);
      m.keep_finished(dt.b, dt.b2, done);
      exchange(dt);
    }
    Matrix next = m.stage(k + 1, t.b);
    if (!derives || (k + 1 < most && !m.is_saved(k + 1))) {
      m.square(next, x);
      m.set_diagonal(next, x, SquaredDiagonal<T, Algebra>{});
      m.keep_finished(next, x, done);
    }
    exchange(t);
    x = next;
  }
  derives ? m.store(dt.b2) : m.store_squared(x);
}

// NOLINTEND(readability-redundant-typename)

}  // namespace ksweep::kernels::exponential
