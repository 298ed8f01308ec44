#include "harness/protocol/messages.h"

#include <algorithm>
#include <array>

#include "harness/core/json.h"

namespace ksweep::protocol {
namespace {

constexpr std::array<std::string_view, 3> kind_names{"size", "choice", "any"};

Json encode_axis(const Axis& axis) {
  return {{"name", axis.name},
          {"kind", kind_names.at(static_cast<std::size_t>(axis.kind))},
          {"defaults", encode_values(axis.defaults)},
          {"choices", axis.choices},
          {"monotone", axis.monotone},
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
  if (outcome != Outcome::error && outcome != Outcome::oom) {
    throw FormatError("a worker cannot report the outcome " + to_text(outcome));
  }
  return {.outcome = outcome, .evidence = json.at("evidence"), .fatal = json.at("fatal")};
}

struct Encoder {
  Json operator()(const Hello& hello) const {
    return {{"type", "hello"},
            {"protocol", hello.protocol},
            {"source", hello.source},
            {"scenario", hello.scenario},
            {"device", hello.device},
            {"memory_limit_bytes", encode_optional(hello.memory_limit_bytes)}};
  }
  Json operator()(const Describe& describe) const {
    return {{"type", "describe"}, {"source", describe.source}};
  }
  Json operator()(const Prepare& prepare) const {
    return {{"type", "prepare"}, {"case", encode_case(prepare.point)}, {"seed", prepare.seed}};
  }
  Json operator()(const Measure& measure) const {
    return {{"type", "measure"},
            {"warmup", measure.warmup},
            {"iterations", measure.iterations},
            {"samples", measure.samples}};
  }
  Json operator()(const Check& /*check*/) const { return {{"type", "check"}}; }
  Json operator()(const Release& /*release*/) const { return {{"type", "release"}}; }

  Json operator()(const Failure& failure) const {
    return {{"type", "failure"},
            {"outcome", to_text(failure.outcome)},
            {"evidence", failure.evidence},
            {"fatal", failure.fatal}};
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
  Json operator()(const Done& /*done*/) const { return {{"type", "done"}}; }
  Json operator()(const Timings& timings) const {
    return {{"type", "timings"},
            {"elapsed_ns", timings.elapsed_ns},
            {"host_ns", timings.host_ns},
            {"peak_bytes", encode_optional(timings.peak_bytes)}};
  }
  Json operator()(const Verdict& verdict) const {
    return {{"type", "verdict"},
            {"checked", verdict.checked},
            {"passed", verdict.passed},
            {"error", encode_real(verdict.error)},
            {"detail", verdict.detail}};
  }
};

Request to_request(const Json& json) {
  const std::string type = json.at("type");
  if (type == "hello") {
    return Hello{.protocol = json.at("protocol"),
                 .source = json.at("source"),
                 .scenario = json.at("scenario"),
                 .device = json.at("device"),
                 .memory_limit_bytes = decode_optional<std::int64_t>(json, "memory_limit_bytes")};
  }
  if (type == "describe") return Describe{.source = json.at("source")};
  if (type == "prepare") {
    return Prepare{.point = decode_case(json.at("case")), .seed = json.at("seed")};
  }
  if (type == "measure") {
    return Measure{.warmup = json.at("warmup"),
                   .iterations = json.at("iterations"),
                   .samples = json.at("samples")};
  }
  if (type == "check") return Check{};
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
  if (type == "done") return Done{};
  if (type == "timings") {
    return Timings{.elapsed_ns = json.at("elapsed_ns"),
                   .host_ns = json.at("host_ns"),
                   .peak_bytes = decode_optional<std::int64_t>(json, "peak_bytes")};
  }
  if (type == "verdict") {
    return Verdict{.checked = json.at("checked"),
                   .passed = json.at("passed"),
                   .error = decode_real(json.at("error")),
                   .detail = json.at("detail")};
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
           holds_times(timings->host_ns, measure->samples);
  }
  if (std::holds_alternative<Hello>(request)) return std::holds_alternative<Ready>(reply);
  if (std::holds_alternative<Describe>(request)) return std::holds_alternative<Catalog>(reply);
  if (std::holds_alternative<Check>(request)) return std::holds_alternative<Verdict>(reply);
  return std::holds_alternative<Done>(reply);
}

}  // namespace ksweep::protocol
