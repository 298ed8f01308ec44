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
#include "harness/core/capture_facts.h"
#include "harness/core/record.h"
#include "harness/core/steering.h"
#include "harness/core/switches.h"
#include "harness/protocol/checks.h"
#include "profiling/trace.h"

/// What the supervisor and a worker say to each other: one JSON line each way, in turn. A
/// reply may leave out the members that have their defaults.
namespace ksweep::protocol {

inline constexpr int version = 13;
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
  /// It does not come from PyTorch or a library below it, so its words are no proof of its cause.
  bool from_user = false;
  bool lacks_function = false;  ///< It is skipped, since its impl does not replace its operator.
};

struct Catalog {
  std::vector<ScenarioInfo> scenarios;
};

struct Gpus {
  std::int64_t usable = 0;
  std::string why_none;  ///< With the remedy.
};

struct Ready {
  Provenance provenance;
  std::string method;
  std::int64_t held_bytes = 0;  ///< Of the memory that a limit counts.
  std::int64_t pid = 0;
};

struct Cap {
  std::int64_t bytes = 0;  ///< Less than was asked for if no more is to be had.
};

struct Overloads {
  std::vector<std::string> schemas;    ///< As PyTorch prints them.
  std::vector<std::string> dtypes;     ///< Every name that this PyTorch has for one.
  std::vector<std::string> operators;  ///< All that it has, if it lacks this one.
};

struct Captured {
  std::vector<RecordedCall> calls;  ///< Each distinct one once, in the order of their first calls.
  CaptureFacts facts;
  std::int64_t under_other_settings = 0;  ///< The calls that the facts' settings do not hold for.
};

struct Prepared {
  /// Untimed work comes between calls, so each is timed by itself.
  bool per_call = false;
  std::optional<double> flops;
  std::optional<double> bytes;
  std::optional<InputDigest> inputs;
  Checks checks;
  double rehearsal_ns = 0;   ///< What the passes took that come before a first backward one.
  std::int64_t threads = 0;  ///< PyTorch's number, which the scenario may have changed.
  std::string dtype;         ///< Of the largest floating-point input, if there is one.
  std::vector<std::string> differentiated;
  std::vector<std::string> devices;  ///< Those of a script's tensors.
  bool rotates = false;              ///< It has the copies that Prepare's `rotation` asked for.
  std::string why_not_rotated;       ///< Empty if it rotates, or if nothing was to be rotated.
};

/// Where a script has stopped.
struct Reached {
  enum class Event : std::uint8_t { timer, point, end_of_point, end };

  Event event = Event::end;
  Site site;  ///< It is empty for a timer within a point.
  // At a timer: what the timer itself would have done.
  bool cold = false;
  Method method = Method::blocked;
  std::int64_t threads = 1;
  bool interprets = false;  ///< The script has turned Triton's interpreter on.
  // At the end.
  std::string failure;  ///< How it failed, as a phrase that follows "the script".
  std::vector<std::string> warnings;
  std::vector<std::string> spared_files;  ///< Those for which it got private copies.
};

/// A part that lies in a tensor which the arm already held, such as a reused buffer.
struct Reused {
  std::string part;
  std::string digest;  ///< Of that tensor.
  /// The elements that the arm leaves as they were, or computes from what they were.
  std::int64_t kept = 0;
};

/// One call of an arm that has no reference of its own. An input's *digest* is the same for the
/// same values in any arm, and for their rounding to bfloat16. It starts with = if those values
/// are all equal.
struct Examined {
  /// What it returned and wrote, and its gradients. For the last two, `within` is the digest of the
  /// tensor that was written or differentiated.
  Descriptions parts;
  Descriptions reads;  ///< The inputs that PyTorch's operators read. Their `within` is a digest.
  Descriptions holds;  ///< Likewise, all that a kernel of its own could read.
  std::vector<Reused> reused;
  std::vector<std::string> operators;  ///< Each once.
  std::string work;  ///< A checksum of its operators, with their arguments but for tensors.
  /// PyTorch's operators did all of its work, so its answer in float64 was kept too.
  bool is_plain = false;
  bool is_narrow = false;  ///< Some of its work, or all, was not done in float64.
  bool is_random = false;
};

struct Timings {
  std::vector<double> elapsed_ns;  ///< For each whole sample, on the device's timer.
  std::vector<double> host_ns;
  std::optional<std::int64_t> peak_bytes;  ///< Only on a GPU.
  /// Of that, the copies made for work in place, whose originals are in it too.
  std::int64_t copied_bytes = 0;
  /// How much more of the device's memory the process holds than after the previous Measure.
  std::int64_t grown_bytes = 0;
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
  /// For each sample, the share of it that the calling thread was off its core, if it was
  /// pre-empted.
  std::vector<double> preempted;
  /// The same share, also where the thread never gave up its core and yet lost time, as to a
  /// hypervisor. It is zero where the thread only slept, since that is the work's own doing.
  std::vector<double> off_core;
  bool others_preempted = false;  ///< Another thread of the process was, during these samples.
  /// The CPU time of the calling thread and of the whole process, over all the samples.
  double thread_cpu_ns = 0;
  double process_cpu_ns = 0;
  Switches switches;  ///< As a case's first Measure left them. Later ones leave this empty.
};

struct Values {
  Descriptions inputs;
  bool alike = true;  ///< They have the number, shapes and dtypes of the original ones.
  Places changed;     ///< Those that differ from them.
  /// These two come with the original values: the inputs that are all ones or all zeros, and the
  /// objects among the inputs whose tensors cannot be given values or be compared.
  Places constant;
  std::vector<std::string> closed_objects;
};

struct Answer {
  /// The workload's have all its inputs and buffers, and a reference's only those that it wrote.
  Descriptions parts;
  /// A parameter is any tensor but an input that backward reaches. Those of a reference are paired
  /// with the workload's by their values. It has zeros for the gradients that are `unpaired`.
  std::int64_t parameters = 0;
  std::vector<std::string> unpaired;
  Places overwritten;  ///< The inputs that the call wrote to, in either pass.
  /// It added a tensor to an input, or gave one another shape, as a growing cache does.
  bool grows_inputs = false;
  std::string lazy;    ///< The type of an output that could put its work off until it is read.
  bool draws = false;  ///< Its forward pass took numbers from a global generator.
  bool strided_seeds = false;        ///< The gradient of some output was not contiguous.
  Trespass trespass;                 ///< Of a guarded call.
  bool has_original_values = false;  ///< Of a timed call.
  // The rest is of a reference.
  double elapsed_ns = 0;     ///< What its passes took, without any copying. Zero in slices.
  bool is_too_slow = false;  ///< Its slices were given up, and nothing was kept.
  bool was_stored = false;   ///< It comes from Prepare's `reference_store`.
};

/// How a reference's work can be cut into independent slices.
struct Slices {
  std::int64_t most = 1;   ///< One if it cannot.
  std::int64_t usual = 1;  ///< So many need little memory beside the inputs, and are not slow.
  bool raised = false;     ///< The reference ran on no slice at all.
};

/// What a backward pass spoils for the next one.
struct Spoils {
  bool seeds = false;  ///< It wrote to the gradient of an output.
  /// How far a second pass over the same graph lies from the first, as a share of the largest
  /// element. Zero if the timed calls do not share a graph.
  double drift = 0;
};

struct Repeats {
  std::int64_t calls = 0;
  std::vector<std::string> unequal;  ///< The names of the answers that were kept.
};

struct Equality {
  bool equal = false;
};

struct Summaries {
  std::vector<Summary> summaries;
};

/// What came of a scenario's own check.
struct OwnCheck {
  std::optional<bool> passed;  ///< If it judges for itself, as in Python.
  std::string message;
  std::vector<Expectation> expectations;
  bool saw_gradients = false;
  std::int64_t parameters = 0;  ///< Whose gradients it was not shown with those.
};

/// What one call took, on the host's clock and until the device was idle.
struct CallTimes {
  double new_ns = 0;       ///< On values that it had never had.
  double repeated_ns = 0;  ///< On the values of the call before, at best.
};

struct Names {
  std::vector<std::string> names;
};

/// A module whose forward a swap replaces, or an operator that it replaces.
struct SwapSite {
  std::string name;  ///< Of the replacement, in its file.
  std::string path;  ///< Of the module in its model. Empty for an operator.
};

struct SwapSites {
  std::vector<SwapSite> sites;  ///< In the order of their first calls.
};

struct Signs {
  bool flipped = false;
  bool orthonormal = false;  ///< The flipped vectors of some output are, as in a factorisation.
};

struct Deviations {
  std::vector<Deviation> deviations;
};

struct Scores {
  std::optional<double> error;
  std::map<std::string, double> metrics;
};

struct Done {
  /// After Release: that of the last Measure with `inventory`, less what has outlived the case.
  std::optional<std::int64_t> peak_bytes;
  bool changed = false;  ///< After Release: the case left state that cannot be put back.
};

// Requests. Each names its reply.

/// To a fork server: start a worker under this keeper. The line comes after one space, which
/// carries the worker's socket, its keeper's control socket and its output as descriptors.
struct Fork {
  using Reply = Done;
  std::string keeper;
};

/// List a file's scenarios; needs no Hello.
struct Describe {
  using Reply = Catalog;
  std::string code;
  std::string library;   ///< As in Hello.
  std::string scenario;  ///< May be empty.
  bool on_meta = false;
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
  std::string library;  ///< The scenario library, if cases are to be called from C++.
  std::string scenario;
  std::string setup;
  std::vector<std::string> statements;
  std::map<std::string, std::string> impls;
  std::vector<std::string> swaps;
  /// If not, only operators will run. They load none of the user's libraries, and change no state.
  bool runs_users_code = true;
  std::map<std::string, std::string> settings;  ///< As CaptureFacts has them.
  bool impls_by_operator = false;  ///< An impl's file has a function for each operator.
  std::string device;              ///< "cpu" or "cuda:N", or "meta" to capture.
  std::int64_t cache_bytes = 0;    ///< Of the CPU's largest cache.
  bool graphs = false;  ///< Work on a stream that can be captured, which the default one cannot.
  /// Call BLAS and LAPACK once, so that no case's timeout pays for loading them.
  bool loads_libraries = true;
  /// Under --against, a worker of the revision imports from `revision_tree` whatever it would
  /// otherwise import from `working_tree`.
  std::string working_tree;
  std::string revision_tree;
  std::optional<Script> script;  ///< Set if `code` is one.
};

/// Let a script run until it next stops, or start it. It fails if a point raises, and the script
/// can then go on.
struct Advance {
  using Reply = Reached;
  bool enters = false;  ///< The point at which it has stopped. One that is not entered gives NaN.
  /// What the timer at which it has stopped returns, for each call. With none it returns NaN.
  std::vector<double> samples_ns;
  std::int64_t iterations = 1;
  // Only the request that starts the script needs the rest.
  std::int64_t seed = 0;
  std::string output;         ///< The file for its standard output.
  bool writes_files = false;  ///< Otherwise it writes to private copies of its result files.
  std::optional<autotune::Steering> steering;  ///< For its launches outside any case.
};

struct LimitMemory {
  using Reply = Cap;
  std::int64_t bytes = 0;
};

struct ListOverloads {
  using Reply = Overloads;
  std::string name;
};

/// Import an impl of Hello's, which may compile something.
struct LoadImpl {
  using Reply = Done;
  std::string name;
};

/// What each timed call gets for its inputs.
enum class Renewal : std::uint8_t { as_declared, copies, new_values };

/// The inputs of which calls take different copies in turn, so that none is in the cache. `reused`
/// are the tensors of a Call whose reuse distance exceeds the cache.
enum class Rotation : std::uint8_t { none, reused, all };

/// Make a case's inputs.
struct Prepare {
  using Reply = Prepared;
  Case point;            ///< With its drawn or listed parameters.
  Case impl_parameters;  ///< For the function of an added impl. The point lacks them.
  std::int64_t seed = 0;
  std::int64_t gradient_seed = 0;  ///< Of the first output's gradient; the rest count up.
  std::map<std::string, TensorSpec> tensors;  ///< Those that a fuzzer drew.
  std::optional<Call> call;                   ///< For an operator, bound to one overload.
  bool digest = false;                        ///< Take checksums of the inputs.
  std::string label;                          ///< Of its NVTX range.
  std::string autocast;                       ///< The dtype, if forward runs under autocast.
  Renewal renewal = Renewal::as_declared;
  Rotation rotation = Rotation::none;
  std::int64_t salt = 0;        ///< Of the first new values, as in Draw; the rest count up.
  std::int64_t kept_calls = 0;  ///< So many timed calls on new values are kept for TakeTimed.
  bool reads_outputs = false;   ///< A timed call includes making plain tensors of lazy outputs.
  /// It times one of PyTorch's own operators, so its check need not look for a kernel's faults.
  bool brief_check = false;
  bool keeps_first_call = false;  ///< For TakeFirst.
  bool varies_weights = true;     ///< Those that are all ones or all zeros.
  Shelving shelving;
  /// A file in which all the workers of a tuning share their references' answers, if there is one.
  std::string reference_store;
  std::string shape;      ///< Only cases with the same text here share any.
  bool examines = false;  ///< An Examine may follow, which needs copies of the inputs.
  bool captures = false;  ///< A script's case must run on a stream that can be captured.
  std::optional<autotune::Steering> steering;
};

/// Prepare a case, and note the operators that one call of it makes.
struct Capture {
  using Reply = Captured;
  Prepare prepare;
};

/// Time `samples` groups of `iterations` calls, after `warmup` such groups.
struct Measure {
  using Reply = Timings;
  std::int64_t warmup = 0;
  std::int64_t iterations = 1;
  std::int64_t samples = 1;
  Method method = Method::events;
  Nanos hold{};       ///< How long the blocking kernel lasts, if there is to be one.
  bool cold = false;  ///< Flush the cache before each call.
  /// Take turns among the copies. A graph holds only some, so a flush comes before each replay.
  bool rotated = false;
  bool one_by_one = false;  ///< Time each call by itself, as is done anyway around untimed work.
  /// Note which blocks of GPU memory are in use afterwards, for the peak that Done reports.
  bool inventory = false;
};

/// On the CPU, make calls that are watched for their peak memory.
struct CountMemory {
  using Reply = Done;
};

/// Make one call for a profiler.
struct Profile {
  using Reply = profiling::Trace;
  bool cold = false;
  bool outside = false;  ///< The profiler is around this process, and the Trace stays empty.
};

// The requests of a check. They keep values and answers by name, and no Measure may follow them.

/// Make values for the inputs, by preparing the case anew with every seed exclusive-ored with
/// `salt`. The first Draw gives the original values, and the reference and check that are used.
struct Draw {
  using Reply = Values;
  std::string name;
  std::int64_t salt = 0;
  Places only;  ///< If there are any, the other inputs keep their original values.
  /// Floating-point elements are multiplied by `scale`, and get `shift` added.
  double scale = 1;
  double shift = 0;
  /// So many of each input's, from its last on, then get `spike`, half of it, a third and so on.
  std::int64_t spikes = 0;
  double spike = 0;
  /// Zeros among other values stay zero, and a mask of zeros and ones stays as it is.
  bool keeps_structure = false;
  bool varies_constants = false;  ///< As Prepare does with weights.
  /// In a first Draw: the timed workload stands for the case made anew, which does not fit beside
  /// it.
  bool from_timed = false;
};

/// Put values into the timed tensors, call the workload that was timed, and copy its outputs at
/// once.
struct Run {
  using Reply = Answer;
  std::string name;
  std::string values;
  /// The gradients of the outputs, from which backward starts. `contiguous_loss` has the values
  /// that the scenario's loss gives them, and `loss` also has its layout.
  enum class Seeds : std::uint8_t { none, random, loss, contiguous_loss } seeds = Seeds::none;
  std::int64_t gradient_seed = 0;
  /// Memory that the call is given has all its bits set, which is NaN. On a GPU that holds only for
  /// blocks like the first Run's results.
  bool fills_memory = false;
  std::optional<Guards> guards;
};

/// Repeat a guarded call with ever fewer of its guards, to find the first place that matters.
struct FindRead {
  using Reply = Trespass;
  Run run;
  Nanos limit{};  ///< No call starts after it.
};

/// Make a backward pass on the original values, as the timed calls do.
struct ProbeBackward {
  using Reply = Spoils;
};

/// Call the reference on copies of values.
struct RunReference {
  using Reply = Answer;
  std::string name;
  std::string values;
  std::string like;  ///< The answer whose output gradients and parameters it gets, if any.
  /// The dtype to which narrower inputs and weights are widened. Empty leaves them as they are.
  /// "float32" also forbids TF32.
  std::string precision = "float64";
  bool rearrange = false;  ///< Into another memory layout.
  /// Call it on about so many slices of the values, cut as the latest FindSlices found.
  std::int64_t slices = 1;
  Nanos limit{};            ///< Unless it is zero, give up on slices that would take longer.
  bool recomputes = false;  ///< Whatever Prepare's `reference_store` holds.
  std::string autocast;
  /// For each input, if there are any. Its elements are moved by a random share of themselves: at
  /// least half of this, and on average 1.3 times. `seed` gives the shares, and is then that of the
  /// global generators.
  std::vector<double> nudges;
  /// Likewise for its parameters, each of which also moves by at least one rounding to its dtype.
  double weight_nudge = 0;
  std::int64_t seed = 0;
  /// Whose reference it is: that of the first Draw, of the timed workload, or of the case made
  /// anew. `as_built` is made anew too, and has its own inputs and its constant weights.
  enum class Source : std::uint8_t { drawn, timed, anew, as_built } source = Source::drawn;
};

/// Look for dimensions along which the reference's answer to a few slices together is the same as
/// its answers to each of them.
struct FindSlices {
  using Reply = Slices;
  RunReference reference;
};

/// Free the values and the answers that have these names.
struct Forget {
  using Reply = Done;
  std::vector<std::string> names;
};

/// Call the reference with new memory set to NaN, and again with it set to zero. If any elements
/// follow that, the second answer takes the request's name, and comparisons leave them out.
struct FindUndefined {
  using Reply = Equality;  ///< Of the two answers.
  RunReference reference;
};

/// Name the operators that one forward call dispatches, nested ones included. The call is of the
/// workload, on copies of the timed tensors, unless there is a request for its reference.
struct ListOperators {
  using Reply = Names;
  std::optional<RunReference> reference;
};

/// Give an answer, and these values as its inputs, to the scenario's own check.
struct RunCheck {
  using Reply = OwnCheck;
  std::string name;
  std::string values;
  bool of_timed = false;   ///< The check of the timed workload, and not of the first Draw.
  bool gradients = false;  ///< It may differentiate the answer, which can be done once.
  ElementTolerance tolerance;
  Underflow underflow;
};

/// Time a call on the original values, then one on these, and then another.
struct TimeValues {
  using Reply = CallTimes;
  std::string values;
};

/// Make the calls that gave these answers again, in turn. Of each one's results that are not the
/// very same, the farthest is kept as NAME + " again".
struct Repeat {
  using Reply = Repeats;
  std::vector<std::string> names;
  std::int64_t calls = 0;
  Nanos limit{};  ///< No call but the first starts after it.
};

/// Keep the answer of the workload's first call, and its values, under a name. Its gradients come
/// from Prepare's seed. It fails as `skipped` if that call could not be kept.
struct TakeFirst {
  using Reply = Answer;
  std::string name;
};

/// Keep the answer of a timed call, and its values, under a name. It fails as `skipped` if none is
/// left.
struct TakeTimed {
  using Reply = Answer;
  std::string name;
};

/// Call the workload and negate its outputs where they lie.
struct Poison {
  using Reply = Done;
};

/// Undo Poison, and put the original values into the timed tensors.
struct Restore {
  using Reply = Done;
};

/// Compare those parts of two answers for which there are tolerances. In an input or a buffer, the
/// elements that neither call changed are left out.
struct Compare {
  using Reply = Deviations;
  std::string actual;
  std::string expected;
  std::vector<ElementTolerance> tolerances;
  Underflow underflow;
};

/// Whether two answers are the very same.
struct AreEqual {
  using Reply = Equality;
  std::string first;
  std::string second;
  /// Only in their outputs, and in the elements of inputs and buffers that `second` changed.
  bool forward_only = false;
};

/// Summarise the parts that an answer has in common with `expected`, in the dtypes of `like`.
struct Summarise {
  using Reply = Summaries;
  std::string name;
  std::string expected;
  std::string like;
};

/// Keep a copy of an answer's outputs, in which the rows or the columns of each matrix have the
/// signs of the expected ones.
struct AlignSigns {
  using Reply = Signs;
  std::string name;
  std::string actual;
  std::string expected;
  double within = 0;  ///< So near, a sign or a norm counts as 1, and a product of vectors as 0.
};

/// An element's *sensitivity* is the farthest that it has been seen to move when the reference ran
/// in another way. Raise that of each element of `expected` to its distance from `moved`.
struct AddSensitivity {
  using Reply = Done;
  std::string expected;
  std::string moved;
  bool infinite = false;  ///< Whether an infinite distance counts.
};

/// Find the scenario's accuracy figure and metrics, from this answer if they need one.
struct Score {
  using Reply = Scores;
  std::string name;
};

/// List the sites of the case's swap, and have later calls use only some of them.
struct ChooseSwaps {
  using Reply = SwapSites;
  std::optional<Places> sites;  ///< All of them if there is no list.
};

/// Call a statement, or a script's callable, on the values that its inputs had before it was timed.
/// Keep its answer in a file, which any worker can read.
struct Examine {
  using Reply = Examined;
  std::string file;
  std::int64_t seed = 0;
  Nanos limit{};  ///< After it, no more of the work is done in float64.
};

/// Compare the parts of two answers that Examine kept. It needs no case.
struct CompareArms {
  using Reply = Deviations;
  std::string actual;
  std::string expected;    ///< Its answer in float64 is used, if it has one.
  bool both_wide = false;  ///< So is that of `actual`.
  /// An element's sensitivity is the expected arm's own error there.
  std::vector<ElementTolerance> tolerances;
  std::vector<std::string> expected_parts;  ///< One for each tolerance.
  Underflow underflow;
  Shelving shelving;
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

using Request = std::variant<Describe, Survey, Hello, LimitMemory, ListOverloads, LoadImpl, Prepare,
                             Measure, CountMemory, Profile, Draw, Run, RunReference, RunCheck,
                             TimeValues, Repeat, TakeTimed, Poison, Restore, Compare, AlignSigns,
                             AddSensitivity, Score, Release, Exit, Capture, ListOperators, Fork,
                             FindRead, ProbeBackward, FindUndefined, TakeFirst, AreEqual, Summarise,
                             FindSlices, Forget, Advance, Examine, CompareArms, ChooseSwaps>;
using Reply = std::variant<Failure, Catalog, Gpus, Ready, Cap, Overloads, Prepared, Timings,
                           profiling::Trace, Values, Answer, OwnCheck, CallTimes, Names, Signs,
                           Deviations, Scores, Done, Captured, Trespass, Spoils, Repeats, Equality,
                           Summaries, Slices, Reached, Examined, SwapSites>;

struct Response {
  Reply reply;  ///< Always answers the request. A death or a timeout is a fatal Failure.
  Nanos elapsed{};
  std::vector<Source> sources;  ///< Those that the worker announced on the way.
  std::string printed;          ///< What a script wrote to its standard error during an Advance.
};

/// Lines come without their newline. Decoding throws FormatError.
std::string encode(const Request& request);
std::string encode(const Reply& reply);
Request decode_request(std::string_view line);
Reply decode_reply(std::string_view line);
/// Before its reply, a worker may announce each source that it is about to load, so that a crash
/// cannot hide one. Empty for any other line.
std::optional<Source> decode_source(std::string_view line);
autotune::Sighting decode_sighting(std::string_view line);

/// Whether `reply` is of the kind, and the size, that `request` asks for.
bool answers(const Reply& reply, const Request& request);

}  // namespace ksweep::protocol
