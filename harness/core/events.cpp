#include "harness/core/events.h"

#include <fcntl.h>

#include <cstdlib>

#include "harness/core/console.h"
#include "harness/core/descriptor.h"

namespace ksweep {
namespace {

constexpr const char* events_variable = "KSWEEP_EVENTS";

/// Negative if there is none.
int events_descriptor() {
  static const auto number =
      static_cast<int>(parse_integer(variable(events_variable)).value_or(-1));
  return number;
}

}  // namespace

void claim_events() {
  ::fcntl(events_descriptor(), F_SETFD, FD_CLOEXEC);
  ::unsetenv(events_variable);
}

bool has_listener() { return events_descriptor() >= 0; }

void send_event(const Json& event) { write_all(events_descriptor(), dump(event) + "\n"); }

DescribedError error_in_line(const std::string& file, std::size_t line,
                             const std::string& problem) {
  return {fmt::format("{}:{}: {}", file, line, problem),
          {{"code", "bad line"}, {"file", file}, {"line", line}, {"problem", problem}}};
}

void report_error(const std::exception& error) {
  if (!has_listener()) return tell(std::string{"ksweep: "} + error.what());
  Json event{{"event", "error"},
             {"code", dynamic_cast<const InputError*>(&error) == nullptr ? "machine" : "bad input"},
             {"text", error.what()}};
  if (const auto* const described = dynamic_cast<const DescribedError*>(&error))
    event.update(described->facts());
  send_event(event);
}

}  // namespace ksweep
