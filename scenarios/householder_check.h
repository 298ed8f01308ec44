#pragma once

#include <ksweep/scenario.h>

namespace ksweep::scenarios {

enum class Tau : std::uint8_t {
  given,     ///< ATen's operators compute it from whole columns, so the diagonal has a gradient.
  left_out,  ///< The kernel computes it, and reads only the strict lower triangle.
};

/// Checks Q, and every element of the gradient, against the reflectors applied one by one in
/// float64. It costs O(b d r), where forming a reference Q would cost r times more: they are only
/// applied to a few random vectors X, and the gradient of Q is taken as Y X^T for a random Y.
void check_reflections(Trial& trial, Tau tau);

}  // namespace ksweep::scenarios
