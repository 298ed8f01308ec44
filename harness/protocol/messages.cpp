#include "harness/protocol/messages.h"

#include <algorithm>
#include <array>

#include "harness/protocol/call_codec.h"
#include "harness/protocol/trace_codec.h"

namespace ksweep::protocol {
namespace {

constexpr std::array<std::string_view, 4> kind_names{"size", "choice", "any", "flag"};

Json encode_axis(const Axis& axis) {
  return {{"name", axis.name},
          {"kind", kind_names.at(static_cast<std::size_t>(axis.kind))},
          {"defaults", encode_values(axis.defaults)},
          {"choices", axis.choices},
          {"monotone", axis.monotone},
          {"optional", axis.optional},
          {"help", axis.help}};
}

Axis decode_axis(const Json& json) {
  const auto* const kind = std::ranges::find(kind_names, json.at("kind").get<std::string>());
  if (kind == kind_names.end()) throw FormatError("unknown kind of axis " + dump(json.at("kind")));
  return {.name = json.at("name"),
          .kind = static_cast<Axis::Kind>(kind - kind_names.begin()),
          .defaults = decode_values(json.at("defaults")),
          .choices = json.at("choices"),
          .monotone = json.at("monotone"),
          .optional = json.at("optional"),
          .help = json.at("help")};
}

Catalog decode_catalog(const Json& json) {
  Catalog catalog;
  for (const Json& entry : json.at("scenarios")) {
    ScenarioInfo info{.name = entry.at("name"),
                      .summary = entry.at("summary"),
                      .constraints = decode_constraints(entry.at("constraints"))};
    for (const Json& axis : entry.at("axes")) info.axes.push_back(decode_axis(axis));
    catalog.scenarios.push_back(std::move(info));
  }
  return catalog;
}

Failure decode_failure(const Json& json) {
  const Outcome outcome = decode_outcome(json.at("outcome"));
  if (outcome != Outcome::error && outcome != Outcome::oom && outcome != Outcome::skipped) {
    throw FormatError("a worker cannot report the outcome " + to_text(outcome));
  }
  return {.outcome = outcome,
          .evidence = json.at("evidence"),
          .fatal = json.at("fatal"),
          .device_full = json.at("device_full")};
}

Json encode_target(const Target& target) {
  Json calls = Json::array();
  for (const Call& call : target.calls) calls.push_back(encode_call(call));
  return {{"kind", target.kind},
          {"path", target.path},
          {"name", target.name},
          {"setup", target.setup},
          {"statements", target.statements},
          {"calls", calls}};
}

Target decode_target(const Json& json) {
  Target target{.kind = json.at("kind"),
                .path = json.at("path"),
                .name = json.at("name"),
                .setup = json.at("setup"),
                .statements = json.at("statements")};
  for (const Json& call : json.at("calls")) target.calls.push_back(decode_call(call));
  return target;
}

Hello decode_hello(const Json& json) {
  const Json& machine = json.at("machine");
  return {.protocol = json.at("protocol"),
          .target = decode_target(json.at("target")),
          .device = json.at("device"),
          .memory_limit_bytes = decode_optional<std::int64_t>(json, "memory_limit_bytes"),
          .machine = {.cpu = machine.at("cpu"),
                      .cache_bytes = machine.at("cache_bytes"),
                      .gpu_installed = machine.at("gpu_installed"),
                      .spare_bytes = decode_optional<std::int64_t>(machine, "spare_bytes")},
          .graphs = json.at("graphs")};
}

Prepare decode_prepare(const Json& json) {
  Prepare prepare{
      .point = decode_case(json.at("case")), .seed = json.at("seed"), .digest = json.at("digest")};
  for (const auto& tensor : json.at("tensors").items()) {
    prepare.tensors.emplace(tensor.key(), decode_tensor(tensor.value()));
  }
  if (const Json& call = json.at("call"); !call.is_null()) prepare.call = decode_call(call);
  return prepare;
}

Measure decode_measure(const Json& json) {
  const auto* const method = std::ranges::find(method_names, json.at("method").get<std::string>());
  if (method == method_names.end()) throw FormatError("unknown method " + dump(json.at("method")));
  return {.warmup = json.at("warmup"),
          .iterations = json.at("iterations"),
          .samples = json.at("samples"),
          .method = static_cast<Method>(method - method_names.begin()),
          .hold = Nanos{json.at("hold_ns").get<std::int64_t>()},
          .cold = json.at("cold"),
          .inventory = json.value("inventory", false)};
}

struct Encoder {
  Json operator()(const Hello& hello) const {
    const Json machine{{"cpu", hello.machine.cpu},
                       {"cache_bytes", hello.machine.cache_bytes},
                       {"gpu_installed", hello.machine.gpu_installed},
                       {"spare_bytes", encode_optional(hello.machine.spare_bytes)}};
    return {{"type", "hello"},
            {"protocol", hello.protocol},
            {"target", encode_target(hello.target)},
            {"device", hello.device},
            {"memory_limit_bytes", encode_optional(hello.memory_limit_bytes)},
            {"machine", machine},
            {"graphs", hello.graphs}};
  }
  Json operator()(const Describe& describe) const {
    return {{"type", "describe"}, {"target", encode_target(describe.target)}};
  }
  Json operator()(const Prepare& prepare) const {
    Json tensors = Json::object();
    for (const auto& [name, tensor] : prepare.tensors) tensors[name] = encode_tensor(tensor);
    return {{"type", "prepare"},    {"case", encode_case(prepare.point)},
            {"seed", prepare.seed}, {"digest", prepare.digest},
            {"tensors", tensors},   {"call", prepare.call ? encode_call(*prepare.call) : Json()}};
  }
  Json operator()(const Measure& measure) const {
    return {{"type", "measure"},
            {"warmup", measure.warmup},
            {"iterations", measure.iterations},
            {"samples", measure.samples},
            {"method", name_of(measure.method)},
            {"hold_ns", measure.hold.count()},
            {"cold", measure.cold},
            {"inventory", measure.inventory}};
  }

  Json operator()(const Profile& profile) const {
    return {{"type", "profile"}, {"cold", profile.cold}, {"outside", profile.outside}};
  }

  Json operator()(const profiling::Trace& trace) const { return encode_trace(trace); }
  Json operator()(const Check& check) const {
    return {{"type", "check"}, {"appeal", check.appeal}};
  }
  Json operator()(const Exit& exit) const { return {{"type", "exit"}, {"status", exit.status}}; }
  Json operator()(const Release& /*release*/) const { return {{"type", "release"}}; }

  Json operator()(const Failure& failure) const {
    return {{"type", "failure"},
            {"outcome", to_text(failure.outcome)},
            {"evidence", failure.evidence},
            {"fatal", failure.fatal},
            {"device_full", failure.device_full}};
  }
  Json operator()(const Ready& ready) const {
    return {{"type", "ready"},
            {"provenance", ready.provenance},
            {"method", ready.method},
            {"shortest_sample_ns", ready.shortest_sample.count()}};
  }
  Json operator()(const Catalog& catalog) const {
    Json scenarios = Json::array();
    for (const ScenarioInfo& info : catalog.scenarios) {
      Json axes = Json::array();
      for (const Axis& axis : info.axes) axes.push_back(encode_axis(axis));
      scenarios.push_back({{"name", info.name},
                           {"summary", info.summary},
                           {"axes", axes},
                           {"constraints", encode_constraints(info.constraints)}});
    }
    return {{"type", "catalog"}, {"scenarios", scenarios}};
  }
  Json operator()(const Done& done) const {
    Json json{{"type", "done"}};
    if (done.peak_bytes) json["peak_bytes"] = *done.peak_bytes;
    return json;
  }
  Json operator()(const Prepared& prepared) const {
    return {{"type", "prepared"},
            {"per_call", prepared.per_call},
            {"flops", encode_optional(prepared.flops)},
            {"bytes", encode_optional(prepared.bytes)},
            {"inputs", encode_digest(prepared.inputs)}};
  }
  Json operator()(const Timings& timings) const {
    return {{"type", "timings"},
            {"elapsed_ns", timings.elapsed_ns},
            {"host_ns", timings.host_ns},
            {"peak_bytes", encode_optional(timings.peak_bytes)},
            {"untimed_ns", timings.untimed_ns},
            {"stray_ns", timings.stray_ns},
            {"gave_way", timings.gave_way},
            {"trace", timings.trace ? encode_trace(*timings.trace) : Json()}};
  }
  Json operator()(const Verdict& verdict) const {
    return {{"type", "verdict"},        {"checked", verdict.checked},
            {"passed", verdict.passed}, {"error", encode_real(verdict.error)},
            {"detail", verdict.detail}, {"metrics", encode_reals(verdict.metrics)}};
  }
};

Request to_request(const Json& json) {
  const std::string type = json.at("type");
  if (type == "hello") return decode_hello(json);
  if (type == "describe") return Describe{.target = decode_target(json.at("target"))};
  if (type == "prepare") return decode_prepare(json);
  if (type == "measure") return decode_measure(json);
  if (type == "profile") return Profile{.cold = json.at("cold"), .outside = json.at("outside")};
  if (type == "check") return Check{.appeal = json.at("appeal")};
  if (type == "exit") return Exit{.status = json.at("status")};
  if (type == "release") return Release{};
  throw FormatError("unknown request " + type);
}

Reply to_reply(const Json& json) {
  const std::string type = json.at("type");
  if (type == "failure") return decode_failure(json);
  if (type == "ready") {
    return Ready{.provenance = json.at("provenance"),
                 .method = json.at("method"),
                 .shortest_sample = Nanos{json.at("shortest_sample_ns").get<std::int64_t>()}};
  }
  if (type == "catalog") return decode_catalog(json);
  if (type == "done") return Done{decode_optional<std::int64_t>(json, "peak_bytes")};
  if (type == "trace") return decode_trace(json);
  if (type == "prepared") {
    return Prepared{.per_call = json.at("per_call"),
                    .flops = decode_optional<double>(json, "flops"),
                    .bytes = decode_optional<double>(json, "bytes"),
                    .inputs = decode_digest(json.at("inputs"))};
  }
  if (type == "timings") {
    const Json& trace = json.at("trace");
    return Timings{.elapsed_ns = json.at("elapsed_ns"),
                   .host_ns = json.at("host_ns"),
                   .peak_bytes = decode_optional<std::int64_t>(json, "peak_bytes"),
                   .untimed_ns = json.at("untimed_ns"),
                   .stray_ns = json.at("stray_ns"),
                   .gave_way = json.at("gave_way"),
                   .trace = trace.is_null() ? std::nullopt : std::optional{decode_trace(trace)}};
  }
  if (type == "verdict") {
    return Verdict{.checked = json.at("checked"),
                   .passed = json.at("passed"),
                   .error = decode_real(json.at("error")),
                   .detail = json.at("detail"),
                   .metrics = decode_reals(json.at("metrics"))};
  }
  throw FormatError("unknown reply " + type);
}

bool holds_times(const std::vector<double>& times, std::int64_t count) {
  return std::ssize(times) == count &&
         std::ranges::all_of(times, [](double time) { return time >= 0; });
}

}  // namespace

std::string encode(const Request& request) { return dump(std::visit(Encoder{}, request)); }

std::string encode(const Reply& reply) { return dump(std::visit(Encoder{}, reply)); }

Request decode_request(std::string_view line) {
  return decoding([&] { return to_request(parse_json(line)); });
}

Reply decode_reply(std::string_view line) {
  return decoding([&] { return to_reply(parse_json(line)); });
}

bool answers(const Reply& reply, const Request& request) {
  if (std::holds_alternative<Failure>(reply)) return true;
  if (const auto* const measure = std::get_if<Measure>(&request)) {
    const auto* const timings = std::get_if<Timings>(&reply);
    return timings != nullptr && holds_times(timings->elapsed_ns, measure->samples) &&
           holds_times(timings->host_ns, measure->samples) &&
           timings->trace.has_value() == (measure->method == Method::cupti);
  }
  if (std::holds_alternative<Hello>(request)) return std::holds_alternative<Ready>(reply);
  if (std::holds_alternative<Describe>(request)) return std::holds_alternative<Catalog>(reply);
  if (std::holds_alternative<Check>(request)) return std::holds_alternative<Verdict>(reply);
  if (std::holds_alternative<Prepare>(request)) return std::holds_alternative<Prepared>(reply);
  if (std::holds_alternative<Profile>(request))
    return std::holds_alternative<profiling::Trace>(reply);
  return std::holds_alternative<Done>(reply);
}

}  // namespace ksweep::protocol
