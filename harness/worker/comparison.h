#pragma once

#include <ksweep/scenario.h>

#include <cstdint>
#include <string>

namespace ksweep {

struct Comparison {
  enum class Result : std::uint8_t { agrees, differs, undecidable };

  Result result = Result::agrees;
  std::string detail;
  double worst = 0;           ///< The largest error as a share of what its element is allowed.
  double relative_error = 0;  ///< The largest error over the largest expected element.
};

/// The sum of several comparisons: the first that differs, or else the last that is undecidable.
struct Findings {
  bool compared = false;
  Comparison::Result result = Comparison::Result::agrees;
  std::string detail;
  double relative_error = 0;

  void add(std::string_view what, const Comparison& comparison);
};

/// The relative error allowed of an answer computed in `precision`; zero for integers.
double relative_tolerance(at::ScalarType precision, const Tolerance& tolerance);

/// The least precise type among the tensors. TF32 has the mantissa of float16.
at::ScalarType coarsest(const Tensors& tensors, bool tf32);

/// Allows each element `relative_tolerance` times its own size plus that of a typical element, and
/// twice its own `slack` and the median one, if given. NaN and infinity agree only with themselves.
Comparison compare(const at::Tensor& actual, const at::Tensor& expected, at::ScalarType precision,
                   const Tolerance& tolerance, const at::Tensor& slack = {});

/// Each element's distance in float64: zero where the two are equal, and infinite where only one is
/// a number.
at::Tensor distances(const at::Tensor& actual, const at::Tensor& expected);

}  // namespace ksweep
