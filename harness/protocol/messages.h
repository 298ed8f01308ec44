#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "harness/core/record.h"

/// What the supervisor and a worker say to each other: one JSON line each way, in turn.
namespace ksweep::protocol {

inline constexpr int version = 1;
/// The worker's end of the socket. Its standard streams are left to the scenario.
inline constexpr int worker_descriptor = 3;
inline constexpr std::size_t max_message_bytes = std::size_t{16} << 20U;

/// Take the device and load the scenario. Answered by Ready.
struct Hello {
  int protocol = version;
  std::string source;  ///< The plugin's path.
  std::string scenario;
  std::string device;
  std::optional<std::int64_t> memory_limit_bytes;
};

/// List a plugin's scenarios; needs no Hello. Answered by Catalog.
struct Describe {
  std::string source;
};

/// Make a case's inputs. Answered by Done.
struct Prepare {
  Case point;
  std::int64_t seed = 0;
};

/// Make `warmup` untimed calls, then time `samples` groups of `iterations`. Answered by Timings.
struct Measure {
  std::int64_t warmup = 0;
  std::int64_t iterations = 1;
  std::int64_t samples = 1;
};

/// Compare the case's answers with its reference. Answered by Verdict.
struct Check {};

/// Free the case. Answered by Done.
struct Release {};

using Request = std::variant<Hello, Describe, Prepare, Measure, Check, Release>;

/// May answer any request.
struct Failure {
  Outcome outcome = Outcome::error;
  std::string evidence;
  bool fatal = false;  ///< The worker cannot serve another case.
};

struct Ready {
  Provenance provenance;
  std::string method;
  /// Shorter samples would show the timer's own cost and resolution.
  Nanos shortest_sample{};
};

struct Catalog {
  std::vector<ScenarioInfo> scenarios;
};

struct Done {};

struct Timings {
  std::vector<double> elapsed_ns;  ///< For each whole sample, on the device's timer.
  std::vector<double> host_ns;
  std::optional<std::int64_t> peak_bytes;  ///< Only for a case's first Measure.
};

struct Verdict {
  bool checked = false;
  bool passed = false;
  double error = not_a_number;
  std::string detail;
};

using Reply = std::variant<Failure, Ready, Catalog, Done, Timings, Verdict>;

/// Lines come without their newline. Decoding throws FormatError.
std::string encode(const Request& request);
std::string encode(const Reply& reply);
Request decode_request(std::string_view line);
Reply decode_reply(std::string_view line);

/// Whether `reply` is of the kind, and the size, that `request` asks for.
bool answers(const Reply& reply, const Request& request);

}  // namespace ksweep::protocol
