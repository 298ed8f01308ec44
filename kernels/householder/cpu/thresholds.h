#pragma once
#include <cstdint>
#include <string_view>
namespace tuned::thresholds {
struct Sizes {
  std::int64_t b, d, r;
};
struct Config {
  std::string_view path;
};
constexpr Config choose(const Sizes& s) {
  return {s.b > 4 && s.d <= 64 ? "matrices" : s.r <= 20 ? "rows" : "columns"};
}
}  // namespace tuned::thresholds
