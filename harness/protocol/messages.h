#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "harness/core/call.h"
#include "harness/core/record.h"
#include "profiling/trace.h"

/// What the supervisor and a worker say to each other: one JSON line each way, in turn.
namespace ksweep::protocol {

inline constexpr int version = 1;
/// The worker's end of the socket. Its standard streams are left to the scenario.
inline constexpr int worker_descriptor = 3;
inline constexpr std::size_t max_message_bytes = std::size_t{16} << 20U;

/// Where a worker finds the scenario.
struct Target {
  std::string kind;  ///< "plugin", "python", "statement" or "operator".
  std::string path;
  std::string name;  ///< May be empty in Describe.
  std::string setup;
  std::vector<std::string> statements;
  std::vector<Call> calls;  ///< A call of each operator, refused now if no schema fits it.
};

/// What the supervisor found out about the machine, so that each kind of worker need not.
struct Machine {
  std::string cpu;
  std::int64_t cache_bytes = 0;
  bool gpu_installed = false;
  std::optional<std::int64_t> spare_bytes;  ///< What a CPU case may take by default.
};

/// Take the device and load the scenario. Answered by Ready.
struct Hello {
  int protocol = version;
  Target target;
  std::string device;
  std::optional<std::int64_t> memory_limit_bytes;
  Machine machine;
  bool graphs = false;  ///< Work on a stream that can be captured, which the default one cannot.
};

/// List a file's scenarios; needs no Hello. Answered by Catalog.
struct Describe {
  Target target;
};

/// Make a case's inputs. Answered by Prepared.
struct Prepare {
  Case point;  ///< With its drawn or listed parameters.
  std::int64_t seed = 0;
  std::map<std::string, TensorSpec> tensors;  ///< Those that a fuzzer drew.
  std::optional<Call> call;                   ///< For an operator.
  bool digest = false;                        ///< Take checksums of the inputs.
};

/// Time `samples` groups of `iterations` calls, after `warmup` such groups. Answered by Timings.
struct Measure {
  std::int64_t warmup = 0;
  std::int64_t iterations = 1;
  std::int64_t samples = 1;
  Method method = Method::events;
  Nanos hold{};       ///< How long the blocking kernel lasts.
  bool cold = false;  ///< Flush the cache before each call.
  /// Note which blocks of GPU memory are in use afterwards, for the peak that Done reports.
  bool inventory = false;
};

/// Compare the case's answers with its reference. Answered by Verdict.
struct Check {
  /// After a failure: first find out whether the reference is random or ill-conditioned.
  bool appeal = false;
};

/// Make one call for a profiler. Answered by a Trace.
struct Profile {
  bool cold = false;
  bool outside = false;  ///< The profiler is around this process, and the Trace stays empty.
};

/// Free the case. Answered by Done.
struct Release {};

/// End the process with this status. Not answered.
struct Exit {
  int status = 0;
};

using Request = std::variant<Hello, Describe, Prepare, Measure, Check, Profile, Release, Exit>;

/// May answer any request.
struct Failure {
  Outcome outcome = Outcome::error;  ///< From a worker: `error`, `oom` or `skipped`.
  std::string evidence;
  bool fatal = false;        ///< The worker cannot serve another case.
  bool device_full = false;  ///< Little is left on the GPU, or this case was refused some.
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

struct Done {
  /// That of the last Measure with `inventory`, less the blocks that have outlived the case.
  std::optional<std::int64_t> peak_bytes;
};

struct Prepared {
  /// Untimed work comes between calls, so each is timed by itself.
  bool per_call = false;
  std::optional<double> flops;
  std::optional<double> bytes;
  InputDigest inputs;
};

struct Timings {
  std::vector<double> elapsed_ns;  ///< For each whole sample, on the device's timer.
  std::vector<double> host_ns;
  std::optional<std::int64_t> peak_bytes;  ///< On the CPU, only for a case's first Measure.
  double untimed_ns = 0;  ///< What resetting and making inputs took, over all the samples.
  double stray_ns = 0;    ///< How long other streams ran on after the median sample.
  bool gave_way = false;  ///< A blocking kernel ended before its sample was queued.
  /// Under Method::cupti, where `elapsed_ns` is the host's. Its first kernel is a mark, as is every
  /// other on that stream, and each timed stretch lies between two of the later ones.
  std::optional<profiling::Trace> trace;
};

struct Verdict {
  bool checked = false;
  bool passed = false;
  double error = not_a_number;
  std::string detail;
  std::map<std::string, double> metrics;
};

using Reply =
    std::variant<Failure, Ready, Catalog, Done, Prepared, Timings, Verdict, profiling::Trace>;

/// Lines come without their newline. Decoding throws FormatError.
std::string encode(const Request& request);
std::string encode(const Reply& reply);
Request decode_request(std::string_view line);
Reply decode_reply(std::string_view line);

/// Whether `reply` is of the kind, and the size, that `request` asks for.
bool answers(const Reply& reply, const Request& request);

}  // namespace ksweep::protocol
