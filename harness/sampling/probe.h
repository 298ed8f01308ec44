#pragma once

#include <functional>
#include <optional>
#include <string>

#include "harness/protocol/messages.h"

namespace ksweep {

/// The best method that some work allows on a GPU.
struct Fit {
  Method method = Method::events;
  std::string obstacle;  ///< To a better one.
  double host_ns = 0;    ///< What queueing one call takes.
  std::optional<std::int64_t> peak_bytes;
  /// Of a call so slow that the timeout has no room to waste it.
  std::optional<protocol::Timings> slow_sample;
};

struct ProbeOptions {
  Method best = Method::blocked;
  bool per_call = false;
  Nanos time_left = std::chrono::hours{1};
};

/// Takes samples. It gives nothing once the case has failed.
using Ask = std::function<std::optional<protocol::Timings>(const protocol::Measure&)>;

/// Tries the work, after its first call, under methods up to `best`. Empty if the case failed.
std::optional<Fit> probe(const Ask& ask, const ProbeOptions& options);

/// The calls that one sample may hold without filling the launch queue, or making a huge graph.
std::int64_t most_calls(Method method, double host_ns);

/// How long a blocking kernel must hold for the host to queue that much work. Each `strike`, a
/// time that it gave way too soon, doubles it.
Nanos hold_for(double host_ns, int strikes);

}  // namespace ksweep
