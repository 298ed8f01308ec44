#pragma once

#include "kernels/matrices.h"

/// Column j of Q is x = H_0 ... H_j e_j, and no column depends on another. Forward applies the
/// reflectors from the last down, and keeps each z_ij = v_i . x. For the gradient g of that column,
/// backward applies them from the first up, which gives each y_ij = v_i . g. Then
///
///     dtau_i = -sum_j y_ij z_ij        dv_i = -tau_i sum_j (z_ij g + y_ij x),
///
/// with g and x as reflector i saw them. Nothing divides by tau or undoes a reflector. Where tau_i
/// is 2 / |v_i|^2, dv_i gains -tau_i^2 dtau_i v_i.
///
/// As matrix products, with D = diag(tau), Z and Y upper triangular, and W the upper triangle of
/// Y Z^T made symmetric:
///
///     Q = E - V D Z        dtau = -diag(W)        dV = -(dQ Z^T + E Y^T - V D W) D.
///
/// The diagonal of W is that gain, so it counts in dV only where tau is not given.
namespace ksweep::kernels {

/// Without tau, a reflector does not depend on the length of its v. So a v with larger elements
/// than this is *shrunk* to it, and its |v|^2 cannot overflow. The 1 on its diagonal is not shrunk,
/// since it is far under a rounding beside such elements. Its gradient is multiplied by the same
/// factor.
template <typename T>
inline constexpr T largest_element = static_cast<T>(sizeof(T) == 4 ? 0x1p30 : 0x1p200);
/// A v that needs shrinking passes this, and still does once it is shrunk.
template <typename T>
inline constexpr T largest_squared_norm = largest_element<T> * largest_element<T> / 4;

template <typename T>
KSWEEP_HOST_DEVICE T shrink_factor_for(T largest) {
  return largest > largest_element<T> ? largest_element<T> / largest : 1;
}

/// b matrices of d x r, with 1 <= r <= d. Forward writes `q` and `saved`. Backward reads `saved`
/// and `dq`, and writes `dvectors` and `dtau`. All that is written is contiguous.
template <typename T>
struct Problem {
  Index b;
  Index d;
  Index r;
  Matrices<const T> vectors;
  Matrices<const T> tau;  ///< Of one row each, as is `dtau`. Both are null for 2 / |v|^2.
  Matrices<T> saved;      ///< r x r each. It holds Z, in an order that is the kernel's own.
  Matrices<T> q;
  Matrices<const T> dq;
  Matrices<T> dvectors;
  Matrices<T> dtau;
  /// For a GPU's kernels that do not shrink the reflectors themselves: b x r, or null for ones.
  const T* shrink_factors = nullptr;
  /// The CPU's kernels shrink nothing. They set this if a |v|^2 passes `largest_squared_norm`.
  bool* needs_shrinking = nullptr;

  [[nodiscard, gnu::always_inline]] KSWEEP_HOST_DEVICE T shrink_factor(Index matrix,
                                                                       Index column) const {
    return shrink_factors == nullptr ? 1 : shrink_factors[(matrix * r) + column];
  }

  [[gnu::always_inline]] void note_squared_norm(double norm) const {
    const bool is_moderate = norm <= largest_squared_norm<T>;  // An overflow may end in NaN.
    if (!is_moderate && needs_shrinking != nullptr)
      __atomic_store_n(needs_shrinking, true, __ATOMIC_RELAXED);
  }

  [[nodiscard, gnu::always_inline]] KSWEEP_HOST_DEVICE bool has_tau() const {
    return tau.data != nullptr;
  }

  /// An element of V, which has ones on its diagonal and zeros above.
  [[nodiscard, gnu::always_inline]] KSWEEP_HOST_DEVICE T v(Index matrix, Index row,
                                                           Index column) const {
    return row > column ? vectors(matrix, row, column) * shrink_factor(matrix, column)
                        : static_cast<T>(row == column);
  }
};

struct Shape {
  Index b = 0;
  Index d = 0;
  Index r = 0;
  Index element_bytes = 0;
};

enum class Direction : std::uint8_t { forward, backward };

}  // namespace ksweep::kernels
