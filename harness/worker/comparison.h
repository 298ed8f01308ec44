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

/// The relative error allowed of an answer computed in `precision`; zero for integers.
double relative_tolerance(at::ScalarType precision, double growth);

/// Allows each element `relative_tolerance` times its own size plus that of a typical element.
/// NaN and infinity agree only with themselves.
Comparison compare(const at::Tensor& actual, const at::Tensor& expected, at::ScalarType precision,
                   const Tolerance& tolerance);

/// A copy in float64, or complex128. Integers stay as they are.
at::Tensor widened_copy(const at::Tensor& tensor);

}  // namespace ksweep
