#include "harness/protocol/trace_codec.h"

namespace ksweep::profiling {

void to_json(Json& json, Trace trace) {
  if (trace.events.size() > max_trace_events) {
    trace.events.resize(max_trace_events);
    trace.status = Trace::Status::incomplete;
    trace.reason = "a trace holds at most 200,000 events";
  }
  std::map<std::string, std::size_t> name_numbers;
  std::map<Trace::Launch, std::size_t> launch_numbers;
  Json names = Json::array();
  Json launches = Json::array();
  Json events = Json::array();
  for (const Trace::Event& event : trace.events) {
    const Trace::Launch& launch = event.launch;
    if (name_numbers.try_emplace(event.name, names.size()).second) names.push_back(event.name);
    if (launch_numbers.try_emplace(launch, launches.size()).second)
      launches.push_back({launch.grid, launch.block, launch.registers, launch.shared_bytes});
    events.push_back({name_numbers[event.name], static_cast<int>(event.kind), event.start_ns,
                      event.duration_ns, event.lane, event.bytes, launch_numbers[launch]});
  }
  json = {{"status", static_cast<int>(trace.status)},
          {"reason", trace.reason},
          {"names", names},
          {"launches", launches},
          {"events", events}};
}

void from_json(const Json& json, Trace& trace) {
  const auto within = [](const Json& number, std::int64_t most) {
    const auto value = number.get<std::int64_t>();
    if (value < 0 || value > most) throw FormatError("a trace holds the number " + dump(number));
    return value;
  };
  constexpr std::int64_t latest = std::int64_t{1} << 61;  // So that sums cannot overflow.
  trace = {.status = static_cast<Trace::Status>(within(json.at("status"), 2)),
           .reason = json.at("reason")};
  for (const Json& event : json.at("events")) {
    const Json& launch = json.at("launches").at(within(event.at(6), latest));
    trace.events.push_back({.name = json.at("names").at(within(event.at(0), latest)),
                            .kind = static_cast<Trace::Kind>(within(event.at(1), 2)),
                            .start_ns = within(event.at(2), 2 * latest),
                            .duration_ns = within(event.at(3), latest),
                            .lane = event.at(4),
                            .bytes = event.at(5),
                            .launch = {launch.at(0), launch.at(1), launch.at(2), launch.at(3)}});
  }
}

}  // namespace ksweep::profiling
