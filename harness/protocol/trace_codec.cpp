#include "harness/protocol/trace_codec.h"

namespace ksweep::protocol {

using profiling::Trace;

Json encode_trace(Trace trace) {
  if (trace.events.size() > max_trace_events) {
    trace.events.resize(max_trace_events);
    trace.status = Trace::Status::incomplete;
    trace.reason = "a trace holds at most 200,000 events";
  }
  std::map<std::string, std::size_t> numbers;
  Json names = Json::array();
  Json events = Json::array();
  for (const Trace::Event& event : trace.events) {
    const auto [known, added] = numbers.try_emplace(event.name, numbers.size());
    if (added) names.push_back(event.name);
    events.push_back({known->second, static_cast<int>(event.kind), event.start_ns,
                      event.duration_ns, event.lane, event.bytes});
  }
  return {{"type", "trace"},
          {"status", static_cast<int>(trace.status)},
          {"reason", trace.reason},
          {"names", names},
          {"events", events}};
}

Trace decode_trace(const Json& json) {
  const auto within = [](const Json& number, std::int64_t most) {
    const auto value = number.get<std::int64_t>();
    if (value < 0 || value > most) throw FormatError("a trace holds the number " + dump(number));
    return value;
  };
  constexpr std::int64_t latest = std::int64_t{1} << 61;  // So that sums cannot overflow.
  Trace trace{.status = static_cast<Trace::Status>(within(json.at("status"), 2)),
              .reason = json.at("reason")};
  for (const Json& event : json.at("events")) {
    trace.events.push_back({.name = json.at("names").at(within(event.at(0), latest)),
                            .kind = static_cast<Trace::Kind>(within(event.at(1), 2)),
                            .start_ns = within(event.at(2), 2 * latest),
                            .duration_ns = within(event.at(3), latest),
                            .lane = event.at(4),
                            .bytes = event.at(5)});
  }
  return trace;
}

}  // namespace ksweep::protocol
