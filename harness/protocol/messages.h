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
#include "harness/protocol/checks.h"
#include "profiling/trace.h"

/// What the supervisor and a worker say to each other: one JSON line each way, in turn.
namespace ksweep::protocol {

inline constexpr int version = 2;
/// The worker's end of the socket. Its standard streams are left to the scenario.
inline constexpr int worker_descriptor = 3;
inline constexpr std::size_t max_message_bytes = std::size_t{16} << 20U;

// Replies.

/// May answer any request.
struct Failure {
  Outcome outcome = Outcome::error;  ///< From a worker: `error`, `oom` or `skipped`.
  std::string evidence;
  bool fatal = false;  ///< The worker cannot serve another case.
  std::optional<MemoryLeft> gpu_memory;
  bool was_refused_memory = false;  ///< During this case, even if something caught that.
};

struct Catalog {
  std::vector<ScenarioInfo> scenarios;
};

struct Gpus {
  std::int64_t usable = 0;
  std::string obstacle;  ///< Why there is none, with the remedy.
};

struct Ready {
  Provenance provenance;
  std::string method;
  /// Shorter samples would show the timer's own cost and resolution.
  Nanos shortest_sample{};
  std::int64_t held_bytes = 0;  ///< Of the memory that a limit counts.
};

struct Cap {
  std::int64_t bytes = 0;  ///< Less than was asked for if no more is to be had.
};

struct Overloads {
  std::vector<std::string> schemas;    ///< As PyTorch prints them.
  std::vector<std::string> dtypes;     ///< Every name that this PyTorch has for one.
  std::vector<std::string> operators;  ///< All that it has, if it lacks this one.
};

struct Prepared {
  /// Untimed work comes between calls, so each is timed by itself.
  bool per_call = false;
  std::optional<double> flops;
  std::optional<double> bytes;
  std::optional<InputDigest> inputs;
  Checks checks;
};

struct Timings {
  std::vector<double> elapsed_ns;  ///< For each whole sample, on the device's timer.
  std::vector<double> host_ns;
  std::optional<std::int64_t> peak_bytes;  ///< On the CPU, only for a case's first Measure.
  double untimed_ns = 0;  ///< What resetting and making inputs took, over all the samples.
  /// On a GPU, how long other streams ran on after each sample, and as much of that as the host's
  /// own delays cannot explain.
  std::vector<double> stray_ns;
  std::vector<double> overrun_ns;
  bool started_early = false;  ///< A blocking kernel ended before its sample was queued.
  std::int64_t gpus = 0;       ///< On which the process has a context.
  /// Under Method::cupti, where `elapsed_ns` is the host's. Its first kernel is a mark, as is every
  /// other on that stream, and each timed stretch lies between two of the later ones.
  std::optional<profiling::Trace> trace;
};

struct Answer {
  std::vector<Description> inputs;
  std::vector<Description> outputs;
  bool tf32 = false;            ///< It ran on a GPU, with TF32 allowed.
  bool inputs_changed = false;  ///< The timed tensors did not hold the values that they got now.
  OwnCheck own_check;
};

struct Gradients {
  std::vector<std::optional<Description>> of_inputs;  ///< Empty for one that takes none.
  std::int64_t parameters = 0;                        ///< The other tensors that backward reaches.
};

struct Deviations {
  std::vector<Deviation> deviations;
};

struct Scores {
  bool has_error = false;
  double error = not_a_number;
  std::map<std::string, double> metrics;
};

struct Done {
  /// After Release: that of the last Measure with `inventory`, less what has outlived the case.
  std::optional<std::int64_t> peak_bytes;
};

// Requests. Each names its reply.

/// List a file's scenarios; needs no Hello.
struct Describe {
  using Reply = Catalog;
  std::string code;
  std::string scenario;  ///< May be empty.
};

/// Count the GPUs; needs no Hello.
struct Survey {
  using Reply = Gpus;
};

/// Take the device and load the scenario. The members are as in Definition.
struct Hello {
  using Reply = Ready;
  std::int64_t protocol = version;
  std::string code;
  std::string scenario;
  std::string setup;
  std::vector<std::string> statements;
  std::string device;  ///< "cpu" or "cuda:N".
  std::string cpu;     ///< Its model, and the size of its largest cache.
  std::int64_t cache_bytes = 0;
  bool graphs = false;  ///< Work on a stream that can be captured, which the default one cannot.
};

struct LimitMemory {
  using Reply = Cap;
  std::int64_t bytes = 0;
};

struct ListOverloads {
  using Reply = Overloads;
  std::string name;
};

/// Make a case's inputs.
struct Prepare {
  using Reply = Prepared;
  Case point;  ///< With its drawn or listed parameters.
  std::int64_t seed = 0;
  std::int64_t gradient_seed = 0;  ///< Of the first output's gradient; the rest count up.
  std::map<std::string, TensorSpec> tensors;  ///< Those that a fuzzer drew.
  std::optional<Call> call;                   ///< For an operator, bound to one overload.
  bool digest = false;                        ///< Take checksums of the inputs.
  std::string label;                          ///< Of its NVTX range.
};

/// Time `samples` groups of `iterations` calls, after `warmup` such groups.
struct Measure {
  using Reply = Timings;
  std::int64_t warmup = 0;
  std::int64_t iterations = 1;
  std::int64_t samples = 1;
  Method method = Method::events;
  Nanos hold{};             ///< How long the blocking kernel lasts.
  bool cold = false;        ///< Flush the cache before each call.
  bool one_by_one = false;  ///< Time each call by itself, as is done anyway around untimed work.
  /// Note which blocks of GPU memory are in use afterwards, for the peak that Done reports.
  bool inventory = false;
};

/// Make one call for a profiler.
struct Profile {
  using Reply = profiling::Trace;
  bool cold = false;
  bool outside = false;  ///< The profiler is around this process, and the Trace stays empty.
};

/// Call the workload that was timed, and keep its answer under `name`. No Measure may follow.
struct Run {
  using Reply = Answer;
  std::string name;
  /// The case made anew. Its values go into the timed tensors, and its reference and check are the
  /// ones that are used from now on. Another seed gives new values.
  std::optional<Prepare> source;
  bool own_check = false;
  Underflow underflow;
};

/// Call the reference on copies of an earlier answer's inputs.
struct RunReference {
  using Reply = Answer;
  std::string name;
  std::string inputs_of;
  bool widen = true;       ///< To float64.
  bool rearrange = false;  ///< Into another memory layout.
  /// Each element is multiplied by 1 plus or minus this, as `nudge_seed` has it.
  double nudge = 0;
  std::int64_t nudge_seed = 0;
  std::optional<Prepare> source;  ///< Use the reference of this, and then
  std::int64_t seed = 0;          ///< seed the global generators so.
};

/// Add the inputs' gradients to an answer. A reference gets the output gradients of its
/// `inputs_of`.
struct Differentiate {
  using Reply = Gradients;
  std::string name;
  std::int64_t seed = 0;
};

/// Compare two answers: their outputs and then their gradients, as far as there are allowances.
struct Compare {
  using Reply = Deviations;
  std::string actual;
  std::string expected;
  std::vector<Allowance> allowances;
};

/// Raise the slack of each element of `expected` to its distance from `moved`.
struct AddSlack {
  using Reply = Done;
  std::string expected;
  std::string moved;
};

/// Find the scenario's accuracy figure and metrics, from this answer if they need one.
struct Score {
  using Reply = Scores;
  std::string name;
};

/// Free the case.
struct Release {
  using Reply = Done;
};

/// End the process with this status, without a reply.
struct Exit {
  using Reply = Done;
  std::int64_t status = 0;
};

using Request =
    std::variant<Describe, Survey, Hello, LimitMemory, ListOverloads, Prepare, Measure, Profile,
                 Run, RunReference, Differentiate, Compare, AddSlack, Score, Release, Exit>;
using Reply = std::variant<Failure, Catalog, Gpus, Ready, Cap, Overloads, Prepared, Timings,
                           profiling::Trace, Answer, Gradients, Deviations, Scores, Done>;

struct Response {
  Reply reply;  ///< Always answers the request. A death or a timeout is a fatal Failure.
  Nanos elapsed{};
};

/// Lines come without their newline. Decoding throws FormatError.
std::string encode(const Request& request);
std::string encode(const Reply& reply);
Request decode_request(std::string_view line);
Reply decode_reply(std::string_view line);

/// Whether `reply` is of the kind, and the size, that `request` asks for.
bool answers(const Reply& reply, const Request& request);

}  // namespace ksweep::protocol
