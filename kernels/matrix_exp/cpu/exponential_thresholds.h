#pragma once
#include <cstdint>
#include <string_view>
namespace tuned::exponential_thresholds {
struct Sizes {
  std::int64_t b;
  std::int64_t d;
};
struct Config {
  std::string_view path;
};
constexpr Config choose(const Sizes& sizes) {
  return {sizes.d <= 12 && sizes.b > 3 ? "lanes" : sizes.d <= 300 ? "tiles" : "blas"};
}
}  // namespace tuned::exponential_thresholds
