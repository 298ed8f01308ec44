// The best configuration for each shape, as `ksweep tune` measured it. It needs C++17.
#pragma once

#include <cstdint>
#include <string_view>

namespace tuned::exponential_thresholds {

inline constexpr std::string_view scenario = "matrix_exp_paths";
inline constexpr std::string_view holds_for =
    "device_name: AMD EPYC; "
    "torch: 2.11.0+cu130; "
    "git_commit: 024fe77a9d8fec3f0a44a041e9940d2e6c35b39b; "
    "git_dirty: true; "
    "ksweep: 0.1.0; "
    "axes: pass=fwd_bwd,dtype=float32,threads=1; "
    "checked";

struct Sizes {
  std::int64_t b;
  std::int64_t d;
};

// What belongs to another impl is zero.
struct Config {
  std::string_view path;
};

// At each measured shape, the chosen time over the best finalist's, less 1. It is -1 if
// nothing ran there. 108 of 108 cases were tried.
// NOLINTBEGIN(modernize-avoid-c-arrays)
inline constexpr struct {
  Sizes sizes;
  double regret;
} measured[] = {
    {{1, 3}, 0.0},      {{1, 6}, 0.0},      {{1, 8}, 0.0},    {{1, 10}, 0.0},
    {{1, 12}, 0.0},     {{1, 14}, 0.0},     {{1, 16}, 0.0},   {{1, 20}, 0.0},
    {{4, 3}, 0.0137},   {{4, 6}, 0.0},      {{4, 8}, 0.0},    {{4, 10}, 0.0},
    {{4, 12}, 0.0},     {{4, 14}, 0.0},     {{4, 16}, 0.0},   {{4, 20}, 0.0},
    {{32, 3}, 0.0},     {{32, 6}, 0.0},     {{32, 8}, 0.0},   {{32, 10}, 0.0},
    {{32, 12}, 0.0645}, {{32, 14}, 0.0437}, {{32, 16}, 0.0},  {{32, 20}, 0.0129},
    {{512, 3}, 0.0},    {{512, 6}, 0.0},    {{512, 8}, 0.0},  {{512, 10}, 0.0},
    {{512, 12}, 0.0},   {{512, 14}, 0.013}, {{512, 16}, 0.0}, {{512, 20}, 0.0},
    {{1, 128}, 0.0},    {{1, 256}, 0.0},    {{1, 384}, 0.0},  {{1, 512}, 0.0},
};
// NOLINTEND(modernize-avoid-c-arrays)

constexpr Config choose([[maybe_unused]] const Sizes& sizes) {
  if (sizes.d <= 10 && sizes.b <= 11) return {"tiles"};
  if (sizes.d <= 10) return {"lanes"};
  return {"tiles"};
}

}  // namespace tuned::exponential_thresholds
