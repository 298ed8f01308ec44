#include "harness/results/schema.h"

#include <algorithm>
#include <set>

#include "harness/results/figures.h"

namespace ksweep {
namespace {

Nanos decode_nanos(const Json& json) { return Nanos{json.get<std::int64_t>()}; }

Json encode_dimensions(const std::vector<Dimension>& dimensions) {
  Json json = Json::array();
  for (const Dimension& dimension : dimensions) {
    json.push_back({{"name", dimension.name},
                    {"values", encode_values(dimension.values)},
                    {"monotone", dimension.monotone}});
  }
  return json;
}

std::vector<Dimension> decode_dimensions(const Json& json) {
  std::vector<Dimension> dimensions;
  for (const Json& entry : json) {
    dimensions.push_back({.name = entry.at("name"),
                          .values = decode_values(entry.at("values")),
                          .monotone = entry.at("monotone")});
  }
  return dimensions;
}

/// A checksum shows that a line is as it was written, and not that ksweep wrote it.
void check_shapes(const std::vector<Dimension>& axes, const Draws& draws) {
  std::set<std::string> names;
  const auto is_sound = [&](const Dimension& axis) {
    const auto is_row = [&](const Value& value) {
      const auto* const row = std::get_if<std::int64_t>(&value);
      return row != nullptr && *row >= 0 && *row < std::ssize(draws.rows);
    };
    return names.insert(axis.name).second && !axis.values.empty() &&
           std::set(axis.values.begin(), axis.values.end()).size() == axis.values.size() &&
           (axis.name != draws.axis || std::ranges::all_of(axis.values, is_row));
  };
  const bool sound =
      std::ranges::all_of(axes, is_sound) &&
      (draws.columns.empty() || names.contains(draws.axis)) &&
      std::ranges::all_of(draws.rows,
                          [&](const auto& row) { return row.size() == draws.columns.size(); }) &&
      std::ranges::all_of(draws.columns,
                          [&](const std::string& name) { return names.insert(name).second; });
  if (!sound) throw FormatError("its axes and draws do not fit together");
}

Json encode_definition(const Definition& definition) {
  Json environments = Json::array();
  for (const auto& [name, python] : definition.environments)
    environments.push_back(Json::array({name, python}));
  return {{"what", definition.what},     {"args", definition.args},
          {"flops", definition.flops},   {"bytes", definition.bytes},
          {"setup", definition.setup},   {"statements", definition.statements},
          {"environments", environments}};
}

Definition decode_definition(const Json& json) {
  return {.what = json.at("what"),
          .args = json.at("args"),
          .flops = json.at("flops"),
          .bytes = json.at("bytes"),
          .setup = json.at("setup"),
          .statements = json.at("statements"),
          .environments = json.at("environments")};
}

Json encode_draws(const Draws& draws) {
  Json rows = Json::array();
  for (const std::vector<Value>& row : draws.rows) rows.push_back(encode_values(row));
  return {
      {"axis", draws.axis}, {"columns", draws.columns}, {"rows", rows}, {"tensors", draws.tensors}};
}

Draws decode_draws(const Json& json) {
  Draws draws{
      .axis = json.at("axis"), .columns = json.at("columns"), .tensors = json.at("tensors")};
  for (const Json& row : json.at("rows")) draws.rows.push_back(decode_values(row));
  return draws;
}

Json encode_settings(const Settings& settings) {
  Json json{{"device", settings.device},
            {"timeout_ns", settings.timeout.count()},
            {"budget_ns", settings.budget.count()},
            {"samples", encode_optional(settings.samples)},
            {"memory_limit_bytes", encode_optional(settings.memory_limit_bytes)},
            {"seed", settings.seed},
            {"isolate", settings.isolate},
            {"prune", settings.prune},
            {"method", method_setting(settings.method)},
            {"trace", settings.trace},
            {"counters", settings.counters},
            {"compare", settings.compare},
            {"replicates", settings.replicates},
            {"max_replicates", settings.max_replicates},
            {"effect", settings.effect}};
  if (!settings.counter.empty()) json["counter"] = settings.counter;
  return json;
}

Settings decode_settings(const Json& json) {
  return {.device = json.at("device"),
          .timeout = decode_nanos(json.at("timeout_ns")),
          .budget = decode_nanos(json.at("budget_ns")),
          .samples = decode_optional<std::int64_t>(json, "samples"),
          .memory_limit_bytes = decode_optional<std::int64_t>(json, "memory_limit_bytes"),
          .seed = json.at("seed"),
          .isolate = json.at("isolate"),
          .prune = json.at("prune"),
          .method = parse_method("method", json.at("method").get<std::string>()),
          .trace = json.at("trace"),
          .counters = json.at("counters"),
          .counter = json.value("counter", std::vector<std::string>{}),
          .compare = json.at("compare"),
          .replicates = json.at("replicates"),
          .max_replicates = json.at("max_replicates"),
          .effect = json.at("effect")};
}

Json encode_measurement(const Measurement& timing) {
  return {{"method", timing.method},
          {"iterations", timing.iterations},
          {"count", timing.count},
          {"median_ns", encode_real(timing.median_ns)},
          {"spread_ns", encode_real(timing.spread_ns)},
          {"min_ns", encode_real(timing.min_ns)},
          {"host_ns", encode_real(timing.host_ns)},
          {"first_call_ns", encode_real(timing.first_call_ns)},
          {"steady", timing.steady},
          {"settled", timing.settled},
          {"peak_bytes", encode_optional(timing.peak_bytes)},
          {"sm_clock_mhz", encode_real(timing.sm_clock_mhz)},
          {"memory_clock_mhz", encode_real(timing.memory_clock_mhz)},
          {"other_processes", timing.other_processes},
          {"throttled_samples", timing.throttled_samples},
          {"rounds_ns", timing.rounds_ns},
          {"samples_ns", timing.samples_ns},
          {"host_samples_ns", timing.host_samples_ns}};
}

Measurement decode_measurement(const Json& json) {
  return {.method = json.at("method"),
          .iterations = json.at("iterations"),
          .count = json.at("count"),
          .median_ns = decode_real(json.at("median_ns")),
          .spread_ns = decode_real(json.at("spread_ns")),
          .min_ns = decode_real(json.at("min_ns")),
          .host_ns = decode_real(json.at("host_ns")),
          .first_call_ns = decode_real(json.at("first_call_ns")),
          .steady = json.at("steady"),
          .settled = json.at("settled"),
          .peak_bytes = decode_optional<std::int64_t>(json, "peak_bytes"),
          .sm_clock_mhz = decode_real(json.at("sm_clock_mhz")),
          .memory_clock_mhz = decode_real(json.at("memory_clock_mhz")),
          .throttled = std::ssize(json.at("throttled_samples")),
          .other_processes = json.at("other_processes"),
          .rounds_ns = json.at("rounds_ns"),
          .throttled_samples = json.at("throttled_samples"),
          .samples_ns = json.at("samples_ns"),
          .host_samples_ns = json.at("host_samples_ns")};
}

}  // namespace

Json encode_header(const Header& header) {
  const Plan& plan = header.plan;
  Json exclusions = Json::array();
  for (const Exclusion& entry : plan.grid.exclusions()) {
    exclusions.push_back(encode_dimensions(entry));
  }
  return {{"format", result_format},
          {"created", header.created},
          {"scenario", plan.scenario},
          {"definition", encode_definition(plan.definition)},
          {"axes", encode_dimensions(plan.grid.dimensions())},
          {"constraints", encode_constraints(plan.grid.constraints())},
          {"exclusions", exclusions},
          {"draws", encode_draws(plan.grid.draws())},
          {"settings", encode_settings(plan.settings)},
          {"provenance", header.provenance},
          {"environments", header.environments},
          {"shard", {header.shard.index, header.shard.count}}};
}

Header decode_header(const Json& json) {
  std::vector<Dimension> axes = decode_dimensions(json.at("axes"));
  Draws draws = decode_draws(json.at("draws"));
  check_shapes(axes, draws);
  std::vector<Exclusion> exclusions;
  for (const Json& entry : json.at("exclusions")) exclusions.push_back(decode_dimensions(entry));
  return {.plan = {.scenario = json.at("scenario"),
                   .definition = decode_definition(json.at("definition")),
                   .grid = Grid{std::move(axes), decode_constraints(json.at("constraints")),
                                std::move(exclusions), std::move(draws)},
                   .settings = decode_settings(json.at("settings"))},
          .provenance = json.at("provenance"),
          .created = json.at("created"),
          .environments = json.at("environments"),
          .shard = {json.at("shard").at(0), json.at("shard").at(1)}};
}

Json encode_record(const Record& record) {
  return {{"case", encode_case(record.point)},
          {"outcome", to_text(record.outcome)},
          {"checked", record.checked},
          {"error", encode_real(record.error)},
          {"flops", encode_optional(record.flops)},
          {"bytes", encode_optional(record.bytes)},
          {"peak_flops_per_s", encode_optional(record.peak_flops_per_s)},
          {"peak_bytes_per_s", encode_optional(record.peak_bytes_per_s)},
          {"metrics", encode_reals(record.metrics)},
          {"profile", encode_reals(record.profile)},
          {"top_kernels", record.top_kernels},
          {"remarks", record.remarks},
          {"stage", record.stage},
          {"evidence", record.evidence},
          {"inferred_from", record.inferred_from ? encode_case(*record.inferred_from) : Json()},
          {"conclusive", record.conclusive},
          {"timeout_ns", record.timeout.count()},
          {"wall_ns", record.wall.count()},
          {"ended_ns", record.ended.count()},
          {"replicate", record.replicate},
          {"device", record.device},
          {"inputs", encode_digest(record.inputs)},
          {"timing", record.measurement ? encode_measurement(*record.measurement) : Json()}};
}

Record decode_record(const Json& json) {
  Record record{.point = decode_case(json.at("case")),
                .outcome = decode_outcome(json.at("outcome")),
                .checked = json.at("checked"),
                .error = decode_real(json.at("error")),
                .flops = decode_optional<double>(json, "flops"),
                .bytes = decode_optional<double>(json, "bytes"),
                .peak_flops_per_s = decode_optional<double>(json, "peak_flops_per_s"),
                .peak_bytes_per_s = decode_optional<double>(json, "peak_bytes_per_s"),
                .metrics = decode_reals(json.at("metrics")),
                .profile = decode_reals(json.at("profile")),
                .top_kernels = json.at("top_kernels"),
                .remarks = json.at("remarks"),
                .stage = json.at("stage"),
                .evidence = json.at("evidence"),
                .conclusive = json.at("conclusive"),
                .timeout = decode_nanos(json.at("timeout_ns")),
                .wall = decode_nanos(json.at("wall_ns")),
                .ended = decode_nanos(json.at("ended_ns")),
                .replicate = json.at("replicate"),
                .device = json.at("device"),
                .inputs = decode_digest(json.at("inputs"))};
  if (const Json& timing = json.at("timing"); !timing.is_null()) {
    record.measurement = decode_measurement(timing);
  }
  if (const Json& cause = json.at("inferred_from"); !cause.is_null()) {
    record.inferred_from = decode_case(cause);
  }
  return record;
}

Json encode_meta(const Results& results, const std::vector<Figure>& saved) {
  Json labels = Json::object();
  for (const Figure& figure : saved) {
    if (figure.type == Figure::Type::label) labels[figure.name] = figure.labels;
  }
  const Header& header = results.header;
  return {{"scenario", header.plan.scenario},
          {"definition", encode_definition(header.plan.definition)},
          {"created", header.created},
          {"complete", results.is_complete()},
          {"labels", labels},
          {"settings", encode_settings(header.plan.settings)},
          {"provenance", header.provenance},
          {"environments", header.environments}};
}

}  // namespace ksweep
