#pragma once

#include <ksweep/axis.h>

/// The names and axes of the built-in C++ scenarios. The supervisor reads them too, with no PyTorch
/// and before any worker is built, so `Described` is a Scenario or its ScenarioInfo.
namespace ksweep::scenarios {

template <typename Described>
Described describe_householder() {
  return {
      .name = "householder",
      .summary = "b orthonormal d x r frames, each a product of r Householder reflections",
      .axes = {choice_axis("impl",
                           {"ksweep", "fused", "wy", "sequential", "aten", "matrix_exp",
                            "ksweep_tau", "ksweep_exp"},
                           "ksweep is our best path for the shape"),
               pass_axis(), dtype_axis(), size_axis("b", {1, 32}, "matrices in the batch"),
               size_axis("d", {16, 64, 256}, "rows"), size_axis("r", {4, 16}, "reflectors")},
      .constraints = {at_most("r", "d")},
  };
}

template <typename Described>
Described describe_matrix_exp() {
  const Axis impl{.name = "impl",
                  .kind = Axis::Kind::choice,
                  .choices = {"aten", "ksweep", "plain"},
                  .optional = true,
                  .help = "plain is ten lines of PyTorch; aten if not given"};
  return {
      .name = "matrix_exp",
      .summary = "The exponentials of b skew-symmetric d x d matrices",
      .axes = {impl, pass_axis(), dtype_axis(), size_axis("b", {1, 32}, "matrices in the batch"),
               size_axis("d", {4, 16, 64, 256}, "rows and columns")},
  };
}

template <typename Described>
Described describe_spin() {
  return {.name = "spin",
          .summary = "One thread that waits for a known time, to test the timer",
          .axes = {size_axis("us", {10, 100, 1000}, "microseconds")}};
}

}  // namespace ksweep::scenarios
