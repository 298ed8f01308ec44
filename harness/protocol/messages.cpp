#include "harness/protocol/messages.h"

#include "harness/protocol/trace_codec.h"

namespace ksweep {

constexpr std::array<std::string_view, 4> names_of(Axis::Kind /*any*/) {
  return {"size", "choice", "any", "flag"};
}

KSWEEP_MESSAGE(Axis, name, kind, defaults, choices, monotone, optional, help)
KSWEEP_MESSAGE(ScenarioInfo, name, summary, axes, constraints, autocast_is_switch)
KSWEEP_MESSAGE(MemoryLeft, free_bytes, total_bytes)
KSWEEP_MESSAGE(Variable, name, value, kind, depth, binding)
KSWEEP_MESSAGE(Place, line, result, code)
KSWEEP_MESSAGE(Site, variables, places, line_arg)
KSWEEP_MESSAGE(Sparsity, sparse_dim, nnz, coalesced)
KSWEEP_MESSAGE(TensorSpec, sizes, strides, fill, low, high, distinct_along, dtype, differentiable,
               sparsity, seed, on_host, pinned, reuse_mib)

/// Its value is null, a scalar, text, a tensor's object, or an array of data.
void to_json(Json& json, const Datum& datum) {
  json = {{"keyword", datum.keyword}, {"value", nullptr}};
  std::visit(
      [&json]<typename Held>(const Held& held) {
        if constexpr (!std::is_empty_v<Held>) json["value"] = held;
      },
      datum.held);
}

void from_json(const Json& json, Datum& datum) {
  const Json& value = json.at("value");
  datum.keyword = json.at("keyword");
  if (value.is_object()) datum.held = value.get<TensorSpec>();
  if (value.is_array()) datum.held = value.get<std::vector<Datum>>();
  if (value.is_primitive() && !value.is_null()) datum.held = value.get<Value>();
}

KSWEEP_MESSAGE(Call, name, arguments)
KSWEEP_MESSAGE(RecordedCall, call, calls, pass, phase, modules)

namespace autotune {

KSWEEP_MESSAGE(Pin, digest, key, configuration, is_tuned, searched, coming)
KSWEEP_MESSAGE(Steering, pins, avoided, has_hooks, compilers, log)
KSWEEP_MESSAGE(Sighting, event, name, digest, device, key, sizes, offered, configuration, has_hooks,
               is_timed)

}  // namespace autotune

namespace protocol {

constexpr std::array<std::string_view, 3> names_of(Renewal /*any*/) {
  return {"as_declared", "copies", "new_values"};
}
constexpr std::array<std::string_view, 3> names_of(Rotation /*any*/) {
  return {"none", "reused", "all"};
}
constexpr std::array<std::string_view, 4> names_of(RunReference::Source /*any*/) {
  return {"drawn", "timed", "anew", "as_built"};
}
constexpr std::array<std::string_view, 4> names_of(Run::Seeds /*any*/) {
  return {"none", "random", "loss", "contiguous_loss"};
}
constexpr std::array<std::string_view, 4> names_of(Reached::Event /*any*/) {
  return {"timer", "point", "end_of_point", "end"};
}
constexpr std::array<std::string_view, 6> names_of(Description::Role /*any*/) {
  return {"output", "member", "input", "buffer", "input_gradient", "parameter_gradient"};
}

KSWEEP_MESSAGE(Description, sizes, dtype, text, name, label, role, within, fits)
KSWEEP_MESSAGE(StatedTolerance, growth, magnitude, relative)
KSWEEP_MESSAGE(Checks, reference, is_own_reference, own_check, loss, scores, scores_output,
               tolerance, varied_weights, constant_weights, has_swaps)
KSWEEP_MESSAGE(Shelving, least_bytes, host_bytes, folder, first_call_bytes, from_the_start)
KSWEEP_MESSAGE(Scaling, least_sentinel, sentinel_gap, headroom, least_slice, least_share, floor)
KSWEEP_MESSAGE(ElementTolerance, part, relative, magnitude, scaling, step, step_share,
               sensitivity_weight, updates, statistics, selected)
KSWEEP_MESSAGE(Moments, elements, counted, unequal, higher, larger, r_size, rr, rx, xx, rs, ss,
               gains, median_gain, gain_spread)
KSWEEP_MESSAGE(Deviation, worst, index, found, expected, largest_error, largest, largest_ordinary,
               typical, any_finite, all_finite, median_sensitivity, selected, left_out, moments,
               lost_update)
KSWEEP_MESSAGE(Summary, part, elements, clip, mean, mean_size, root_mean_square, zeros, overlap)
KSWEEP_MESSAGE(Guards, around_inputs, around_new)
KSWEEP_MESSAGE(Trespass, tensor, offset, bytes)
KSWEEP_MESSAGE(Expectation, what, actual, expected, tolerance, deviation)

KSWEEP_MESSAGE(Failure, outcome, evidence, fatal, gpu_memory, was_refused_memory, from_user,
               lacks_function)
KSWEEP_MESSAGE(Catalog, scenarios)
KSWEEP_MESSAGE(Gpus, usable, why_none)
KSWEEP_MESSAGE(Ready, provenance, method, held_bytes, pid)
KSWEEP_MESSAGE(Cap, bytes)
KSWEEP_MESSAGE(Overloads, schemas, dtypes, operators)
KSWEEP_MESSAGE(Captured, calls, facts, under_other_settings)
KSWEEP_MESSAGE(Prepared, per_call, flops, bytes, inputs, checks, rehearsal_ns, threads, dtype,
               differentiated, devices, rotates, why_not_rotated)
KSWEEP_MESSAGE(Reached, event, site, cold, method, threads, interprets, failure, warnings,
               spared_files)
KSWEEP_MESSAGE(Reused, part, digest, kept)
KSWEEP_MESSAGE(Examined, parts, reads, holds, reused, operators, work, is_plain, is_narrow,
               is_random)
KSWEEP_MESSAGE(Timings, elapsed_ns, host_ns, peak_bytes, copied_bytes, grown_bytes, untimed_ns,
               stray_ns, overrun_ns, started_early, gpus, trace, preempted, off_core,
               others_preempted, thread_cpu_ns, process_cpu_ns, switches)
KSWEEP_MESSAGE(Values, inputs, alike, changed, constant, closed_objects)
KSWEEP_MESSAGE(Answer, parts, parameters, unpaired, overwritten, grows_inputs, lazy, draws,
               strided_seeds, trespass, has_original_values, elapsed_ns, is_too_slow, was_stored)
KSWEEP_MESSAGE(Slices, most, usual, raised)
KSWEEP_MESSAGE(Spoils, seeds, drift)
KSWEEP_MESSAGE(Repeats, calls, unequal)
KSWEEP_MESSAGE(Equality, equal)
KSWEEP_MESSAGE(Summaries, summaries)
KSWEEP_MESSAGE(OwnCheck, passed, message, expectations, saw_gradients, parameters)
KSWEEP_MESSAGE(CallTimes, new_ns, repeated_ns)
KSWEEP_MESSAGE(Names, names)
KSWEEP_MESSAGE(SwapSite, name, path)
KSWEEP_MESSAGE(SwapSites, sites)
KSWEEP_MESSAGE(Signs, flipped, orthonormal)
KSWEEP_MESSAGE(Deviations, deviations)
KSWEEP_MESSAGE(Scores, error, metrics)
KSWEEP_MESSAGE(Done, peak_bytes, changed)

KSWEEP_MESSAGE(Describe, code, library, scenario, on_meta)
KSWEEP_MESSAGE(Hello, protocol, code, library, scenario, setup, statements, impls, swaps,
               runs_users_code, settings, impls_by_operator, device, cache_bytes, graphs,
               loads_libraries, working_tree, revision_tree, script)
KSWEEP_MESSAGE(Advance, enters, samples_ns, iterations, seed, output, writes_files, steering)
KSWEEP_MESSAGE(LimitMemory, bytes)
KSWEEP_MESSAGE(ListOverloads, name)
KSWEEP_MESSAGE(LoadImpl, name)
KSWEEP_MESSAGE(Prepare, point, impl_parameters, seed, gradient_seed, tensors, call, digest, label,
               autocast, renewal, rotation, salt, kept_calls, reads_outputs, brief_check,
               keeps_first_call, varies_weights, shelving, reference_store, shape, examines,
               captures, steering)
KSWEEP_MESSAGE(Capture, prepare)
KSWEEP_MESSAGE(Measure, warmup, iterations, samples, method, hold, cold, rotated, one_by_one,
               inventory)
KSWEEP_MESSAGE(Profile, cold, outside)
KSWEEP_MESSAGE(Draw, name, salt, only, scale, shift, spikes, spike, keeps_structure,
               varies_constants, from_timed)
KSWEEP_MESSAGE(Run, name, values, seeds, gradient_seed, fills_memory, guards)
KSWEEP_MESSAGE(FindRead, run, limit)
KSWEEP_MESSAGE(RunReference, name, values, like, precision, rearrange, slices, limit, recomputes,
               autocast, nudges, weight_nudge, seed, source)
KSWEEP_MESSAGE(FindSlices, reference)
KSWEEP_MESSAGE(Forget, names)
KSWEEP_MESSAGE(FindUndefined, reference)
KSWEEP_MESSAGE(ListOperators, reference)
KSWEEP_MESSAGE(RunCheck, name, values, of_timed, gradients, tolerance, underflow)
KSWEEP_MESSAGE(TimeValues, values)
KSWEEP_MESSAGE(Repeat, names, calls, limit)
KSWEEP_MESSAGE(TakeFirst, name)
KSWEEP_MESSAGE(TakeTimed, name)
KSWEEP_MESSAGE(Compare, actual, expected, tolerances, underflow)
KSWEEP_MESSAGE(AreEqual, first, second, forward_only)
KSWEEP_MESSAGE(Summarise, name, expected, like)
KSWEEP_MESSAGE(AlignSigns, name, actual, expected, within)
KSWEEP_MESSAGE(AddSensitivity, expected, moved, infinite)
KSWEEP_MESSAGE(Score, name)
KSWEEP_MESSAGE(ChooseSwaps, sites)
KSWEEP_MESSAGE(Examine, file, seed, limit)
KSWEEP_MESSAGE(CompareArms, actual, expected, both_wide, tolerances, expected_parts, underflow,
               shelving)
KSWEEP_MESSAGE(Exit, status)
KSWEEP_MESSAGE(Fork, keeper)

namespace {

/// The member "type" of a message, in the order of its variant.
template <typename Message>
using Types = std::array<std::string_view, std::variant_size_v<Message>>;
constexpr Types<Request> request_types{
    "describe",       "survey",          "hello",          "limit_memory",
    "list_overloads", "load_impl",       "prepare",        "measure",
    "count_memory",   "profile",         "draw",           "run",
    "run_reference",  "run_check",       "time_values",    "repeat",
    "take_timed",     "poison",          "restore",        "compare",
    "align_signs",    "add_sensitivity", "score",          "release",
    "exit",           "capture",         "list_operators", "fork",
    "find_read",      "probe_backward",  "find_undefined", "take_first",
    "are_equal",      "summarise",       "find_slices",    "forget",
    "advance",        "examine",         "compare_arms",   "choose_swaps"};
constexpr Types<Reply> reply_types{
    "failure", "catalog",    "gpus",      "ready",  "cap",       "overloads",  "prepared",
    "timings", "trace",      "values",    "answer", "own_check", "call_times", "names",
    "signs",   "deviations", "scores",    "done",   "captured",  "trespass",   "spoils",
    "repeats", "equality",   "summaries", "slices", "reached",   "examined",   "swap_sites"};

template <typename Message>
std::string encode_as(const Message& message, const Types<Message>& types) {
  Json json;
  std::visit(
      [&json]<typename Held>(const Held& held) {
        if constexpr (!std::is_empty_v<Held>) json = held;
      },
      message);
  json["type"] = types.at(message.index());
  return dump(json);
}

template <typename Message, std::size_t index = 0>
Message decode_as(Json json, const Types<Message>& types) {
  if constexpr (index == std::variant_size_v<Message>) {
    throw FormatError("unknown message " + dump(json.at("type")));
  } else {
    if (json.at("type").get_ref<const std::string&>() != types[index])
      return decode_as<Message, index + 1>(std::move(json), types);
    json.erase("type");
    std::variant_alternative_t<index, Message> held;
    if constexpr (!std::is_empty_v<decltype(held)>) json.get_to(held);
    return held;
  }
}

bool holds_times(const std::vector<double>& times, std::int64_t count) {
  return std::ssize(times) == count &&
         std::ranges::all_of(times, [](double time) { return time >= 0 && std::isfinite(time); });
}

bool fits(const Timings& timings, const Measure& request) {
  return holds_times(timings.elapsed_ns, request.samples) &&
         holds_times(timings.host_ns, request.samples) &&
         (timings.stray_ns.empty() || holds_times(timings.stray_ns, request.samples)) &&
         timings.trace.has_value() == (request.method == Method::cupti);
}

bool fits(const Deviations& reply, const Compare& request) {
  return reply.deviations.size() == request.tolerances.size();
}

bool fits(const Deviations& reply, const CompareArms& request) {
  return reply.deviations.size() == request.tolerances.size();
}

bool fits(const auto& /*reply*/, const auto& /*request*/) { return true; }

}  // namespace

std::string encode(const Request& request) { return encode_as(request, request_types); }
std::string encode(const Reply& reply) { return encode_as(reply, reply_types); }

Request decode_request(std::string_view line) {
  return decoding([&] { return decode_as<Request>(parse_json(line), request_types); });
}

Reply decode_reply(std::string_view line) {
  return decoding([&] { return decode_as<Reply>(parse_json(line), reply_types); });
}

autotune::Sighting decode_sighting(std::string_view line) {
  return decoding([&] { return parse_json(line).get<autotune::Sighting>(); });
}

std::optional<Source> decode_source(std::string_view line) {
  if (!line.starts_with(R"({"source")")) return std::nullopt;
  return decoding([&] { return parse_json(line).at("source").get<Source>(); });
}

bool answers(const Reply& reply, const Request& request) {
  using enum Outcome;
  if (const auto* const failure = std::get_if<Failure>(&reply))
    return failure->outcome == error || failure->outcome == oom || failure->outcome == skipped;
  return std::visit(
      [&reply]<typename Asked>(const Asked& asked) {
        const auto* const answer = std::get_if<typename Asked::Reply>(&reply);
        return answer != nullptr && fits(*answer, asked);
      },
      request);
}

}  // namespace protocol
}  // namespace ksweep
