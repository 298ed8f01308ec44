#include "harness/checking/tolerance.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace ksweep::tolerance {
namespace {

constexpr double single = 0x1p-23;
constexpr double half = 0x1p-10;

double epsilon_of(const std::string& dtype) {
  static const std::map<std::string, double> epsilons{
      {"float64", 0x1p-52}, {"complex128", 0x1p-52}, {"float32", single}, {"complex64", single},
      {"float16", half},    {"complex32", half},     {"bfloat16", 0x1p-7}};
  if (epsilons.contains(dtype)) return epsilons.at(dtype);
  if (!dtype.starts_with("float")) return 0;
  return dtype.starts_with("float8_e4m3") ? 0x1p-3 : 0x1p-2;
}

double elements(const protocol::Description& tensor) {
  return std::accumulate(tensor.sizes.begin(), tensor.sizes.end(), 1.0, std::multiplies<double>{});
}

}  // namespace

protocol::Underflow underflow() {
  return {{"float16", 0x1p-23}, {"bfloat16", 0x1p-126}, {"float32", 0x1p-126}};
}

double epsilon(const Descriptions& tensors, bool tf32) {
  double largest = 0;
  for (const protocol::Description& tensor : tensors)
    largest = std::max(largest, epsilon_of(tensor.dtype));
  return tf32 && largest == single ? half : largest;
}

double relative(double epsilon, const protocol::StatedTolerance& stated) {
  // Narrow types are stored with their own error, but summed in float32.
  const double summing = (16 + (8 * std::max(stated.growth, 1.0))) * std::min(epsilon, single);
  const double storing = epsilon > single ? 4 * epsilon : 0;
  return stated.relative.value_or(summing + storing);
}

// The longest sum of a reduction is the ratio of input to output, and that of a product or a
// convolution about the root of its largest operand.
protocol::StatedTolerance with_growth(protocol::StatedTolerance stated,
                                      const protocol::Description& answer,
                                      const Descriptions& call) {
  if (stated.growth > 0) return stated;
  double largest = 1;
  for (const protocol::Description& tensor : call) largest = std::max(largest, elements(tensor));
  stated.growth =
      std::sqrt(std::max(largest / std::max(1.0, elements(answer)), std::sqrt(largest)));
  return stated;
}

}  // namespace ksweep::tolerance
