#pragma once

#include "kernels/householder/problem.h"

/// A path is a way to compute the product. A positive one is the WY path, in panels of that width.
namespace ksweep::kernels {

// These leave the choice to the shape: of any path, of a fused kernel, or of a width.
inline constexpr Index best_path = 0;
inline constexpr Index fused_path = -1;
inline constexpr Index wy_path = -2;

// The CPU's fused kernels, by what the lanes of a vector hold.
inline constexpr Index matrices_path = -3;
inline constexpr Index rows_path = -4;
inline constexpr Index columns_path = -5;

// The GPU's, by where a matrix lies.
inline constexpr Index registers_path = -6;
inline constexpr Index shared_path = -7;
inline constexpr Index streamed_path = -8;

inline constexpr Index lowest_path = streamed_path;

}  // namespace ksweep::kernels
