#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace ksweep::profiling {

/// What ran during one call.
struct Trace {
  enum class Status : std::uint8_t { complete, incomplete, unavailable };
  enum class Kind : std::uint8_t { kernel, copy, operation };

  /// All zero for anything but a kernel.
  struct Launch {
    std::array<std::int64_t, 3> grid{};
    std::array<std::int64_t, 3> block{};
    std::int64_t registers = 0;     ///< For each thread.
    std::int64_t shared_bytes = 0;  ///< For each block, static and dynamic.

    auto operator<=>(const Launch&) const = default;
  };

  struct Event {
    std::string name;
    Kind kind = Kind::kernel;
    std::int64_t start_ns = 0;  ///< From any origin that all events share.
    std::int64_t duration_ns = 0;
    std::int64_t lane = 0;  ///< A stream, or for an operation a thread.
    std::int64_t bytes = 0;
    Launch launch;
  };

  Status status = Status::complete;
  std::string reason;  ///< Why it is not complete.
  std::vector<Event> events;
};

}  // namespace ksweep::profiling
