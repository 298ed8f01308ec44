#pragma once

#include "harness/protocol/messages.h"

/// The time and the memory that a check may take, and the ways to run a reference within them.
namespace ksweep::limits {

/// The limit on any request of a small case's check.
inline constexpr Nanos least_time = std::chrono::seconds{10};

/// What timing a case has shown of its size.
struct Cost {
  Nanos set_up{};  ///< Preparing it, and its first call.
  double call_ns = 0;
  std::int64_t peak_bytes = 0;
};

/// The default limit on each request of its check.
Nanos time_for(const Cost& cost, Nanos timeout);

/// A folder on a disk. /tmp is often held in memory.
std::string scratch_folder();

/// For the worker that said this, on a host with so much memory to spare.
protocol::Shelving shelving_for(const protocol::Ready& ready, std::int64_t spare_bytes);

/// How many times longer arithmetic can take once it is widened.
struct Slowdowns {
  double half_to_single = 1;
  double single_to_double = 4;
};

Slowdowns slowdowns_on(const Provenance& device);

/// One way to run a reference.
struct Way {
  std::string precision;  ///< As in RunReference.
  bool in_slices = false;

  bool operator==(const Way&) const = default;
};

/// The precisions in which a reference could run on these tensors. The last is their own.
std::vector<std::string> precisions_for(const protocol::Descriptions& tensors);

/// What came of running a reference whole, in the inputs' own precision.
struct WholeRun {
  enum class End : std::uint8_t { untried, answered, lacked_memory, raised };

  End end = End::untried;
  double elapsed_ns = 0;
};

/// The time of a call that takes `own_ns` in the last of `precisions`, if it ran in another of
/// them.
double widened_ns(double own_ns, const std::string& precision,
                  const std::vector<std::string>& precisions, const Slowdowns& slowdowns);

/// The ways that are worth trying, best first. A way that would outlast `patience` is not.
std::vector<Way> ways_for(const std::vector<std::string>& precisions, const WholeRun& whole,
                          const Slowdowns& slowdowns, Nanos patience);

}  // namespace ksweep::limits
