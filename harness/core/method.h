#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ksweep {

/// How a sample is timed. Up to `graph`, work that allows one method allows every earlier one.
enum class Method : std::uint8_t {
  synchronized,  ///< Until the whole device is idle.
  events,        ///< Between two readings of the device's timer; the CPU's only method.
  blocked,       ///< The same, with every call queued before the first may start.
  graph,         ///< The same, replaying a CUDA graph.
  cupti,         ///< While the GPU is busy, by CUPTI's records. It never gives way to another.
};

constexpr std::array<std::string_view, 5> names_of(Method /*any*/) {
  return {"synchronized", "events", "blocked", "graph", "cupti"};
}

/// Whether a blocking kernel goes ahead of the work.
constexpr bool is_gated(Method method) {
  return method == Method::blocked || method == Method::graph;
}

}  // namespace ksweep
