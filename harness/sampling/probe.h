#pragma once

#include <functional>
#include <optional>
#include <string>

#include "harness/sampling/method_rules.h"

namespace ksweep {

/// The best method that some work allows on a GPU.
struct MethodChoice {
  Method method = Method::events;
  std::string why_no_better;  ///< Empty if the best method suits the case.
  bool host_only = false;     ///< As in MethodLimit.
  double host_ns = 0;         ///< What queueing one call takes.
  std::optional<std::int64_t> peak_bytes;
  TimerCosts costs;
  /// The last reading by that method, if it was of a single call. It need not go to waste.
  std::optional<Reading> sample;
  bool out_of_time = false;  ///< The timeout has no room for another call.
};

struct ProbeOptions {
  Method best = Method::blocked;
  bool per_call = false;
  bool holds_every_stream = true;
  Nanos budget = std::chrono::milliseconds{500};
  Nanos time_left = std::chrono::hours{1};
};

/// Takes samples. It gives nothing once the case has failed.
using Ask = std::function<std::optional<Reading>(const protocol::Measure&)>;

/// Tries the work, after its first call, under methods up to `best`. Empty if the case failed.
///
/// A method is given up only when several readings in a row speak against it. Work that is too slow
/// for the budget is called twice if none does.
std::optional<MethodChoice> probe(const Ask& ask, const ProbeOptions& options);

}  // namespace ksweep
