#include "harness/sampling/probe.h"

#include <algorithm>
#include <limits>

#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

using namespace std::chrono_literals;

/// Work that keeps the host this long waits for the GPU, or has more launches than a queue holds.
constexpr double slow_ns = 5e6;

struct CaseFailed {};

class Prober {
 public:
  Prober(const Ask& ask, const ProbeOptions& options) : ask_(&ask), options_(options) {
    choice_.host_ns = std::numeric_limits<double>::infinity();
    choice_.costs.holds_every_stream = options.holds_every_stream;
  }

  MethodChoice run() {
    // The second call can be a one-off too, in which torch.compile records its graph.
    const bool slow_host = persists([this](int /*tries*/) {
      plain_ = take({});
      return choice_.host_ns > slow_ns;
    });
    choice_.costs.plain = read_empty(Method::events);
    if (options_.best <= Method::events) return ungated("");
    if (!has_room()) return ungated("the timeout leaves no room to try another method");
    if (options_.best == Method::graph && !options_.per_call) return gated(Method::graph, "");
    if (slow_host) return ungated("a call keeps the host busy for over 5 ms");
    return gated(Method::blocked, options_.best == Method::graph
                                      ? "a graph cannot have untimed work between calls"
                                      : "");
  }

 private:
  MethodChoice gated(Method method, const std::string& reason) {
    choice_.costs.gated = read_empty(Method::blocked);
    if (const protocol::Measure several = batch(); several.iterations * several.samples > 1)
      plain_ = take(several);
    if (!options_.holds_every_stream && strays()) return ungated("");
    Reading reading;
    std::optional<MethodLimit> fallback;
    const auto is_refuted = [&](Method tried) {
      return persists([&](int tries) {
        protocol::Measure request = batch();
        const double calls = options_.per_call ? 1 : static_cast<double>(request.iterations);
        request.method = tried;
        request.hold = lengthened(hold_for(std::min(choice_.host_ns * calls, slow_ns)), tries);
        reading = take(request);
        fallback = fallback_for(reading, choice_.costs);
        return fallback.has_value();
      });
    };
    // A capture would not fail for work on a stream that is never joined, but leave it out.
    const bool uncaptured = method == Method::graph && is_refuted(Method::blocked) &&
                            fallback->method == Method::synchronized;
    const bool refuted = uncaptured || is_refuted(method);
    if (refuted && fallback->method == Method::synchronized) return settle(*fallback, plain_);
    choice_.host_only = refuted && fallback->host_only;
    if (refuted) return ungated(fallback->reason);
    if (persists_in_plain([&] { return escapes_gate(plain_, reading, choice_.costs); }))
      return ungated("some of its work runs where the blocking kernel cannot hold it back");
    return settle({method, reason}, reading);
  }

  MethodChoice ungated(const std::string& reason) {
    return settle(
        strays() ? *fallback_for(plain_, choice_.costs) : MethodLimit{Method::events, reason},
        plain_);
  }

  bool strays() {
    return persists_in_plain([this] { return fallback_for(plain_, choice_.costs).has_value(); });
  }

  MethodChoice settle(const MethodLimit& choice, Reading reading) {
    choice_.method = choice.method;
    choice_.why_no_better = choice.reason;
    choice_.out_of_time = !has_room();
    if (reading.request.iterations * reading.request.samples > 1) return choice_;
    reading.count_as(choice.method);
    choice_.sample = std::move(reading);
    return choice_;
  }

  /// Whether a finding comes three times in a row, or twice once the budget is spent. `finds` takes
  /// a reading, given the number of those before it.
  bool persists(const std::function<bool(int)>& finds) {
    for (int tries = 0; finds(tries);) {
      const int enough = spent_ < std::max<Nanos>(options_.budget, 20ms) ? 3 : 2;
      if (++tries >= enough || !has_room()) return true;
    }
    return false;
  }

  /// The same for what `plain_` shows, starting from the reading that is there.
  bool persists_in_plain(const std::function<bool()>& shows) {
    return persists([&](int tries) {
      if (tries > 0) plain_ = take(batch());
      return shows();
    });
  }

  [[nodiscard]] bool has_room() const { return 2 * call_cost_ < options_.time_left - spent_; }

  /// Samples of about a millisecond: three, if they fit a tenth of the budget.
  [[nodiscard]] protocol::Measure batch() const {
    const std::int64_t calls = std::clamp<std::int64_t>(
        1ms / call_cost_, 1,
        std::min<std::int64_t>(20, most_calls(Method::blocked, choice_.host_ns)));
    const bool three = 3 * calls * call_cost_ <= std::max<Nanos>(options_.budget / 10, 3ms);
    return {.iterations = calls, .samples = three ? 3 : 1};
  }

  Reading ask(const protocol::Measure& request) {
    std::optional<Reading> reading = (*ask_)(request);
    if (!reading) throw CaseFailed{};
    spent_ += reading->wall;
    return *std::move(reading);
  }

  Reading take(protocol::Measure request) {
    request.inventory = request.method != Method::graph;
    Reading reading = ask(request);
    if (request.inventory) choice_.peak_bytes = reading.timings.peak_bytes;
    call_cost_ = std::clamp(reading.wall / (request.iterations * request.samples), 1ns, call_cost_);
    if (request.method != Method::graph)
      choice_.host_ns = std::min(choice_.host_ns, reading.host_ns_per_call());
    return reading;
  }

  EmptyReading read_empty(Method method) {
    const Reading reading = ask({.iterations = 0,
                                 .samples = 5,
                                 .method = method,
                                 .hold = is_gated(method) ? hold_for(0) : Nanos{}});
    return {median(reading.timings.elapsed_ns), reading.overrun_ns()};
  }

  const Ask* ask_;
  ProbeOptions options_;
  Nanos spent_{};
  Nanos call_cost_ = Nanos::max();  ///< The least so far, untimed work included.
  Reading plain_;                   ///< The latest by plain events.
  MethodChoice choice_;
};

}  // namespace

std::optional<MethodChoice> probe(const Ask& ask, const ProbeOptions& options) {
  try {
    return Prober{ask, options}.run();
  } catch (const CaseFailed&) {
    return std::nullopt;
  }
}

}  // namespace ksweep
