#include "harness/journal/schema.h"

#include <set>

#include "harness/core/ranges.h"
#include "harness/core/switches.h"
#include "harness/journal/migration.h"

namespace ksweep {

void to_json(Json& json, const Dimension& axis) {
  json = {{"name", axis.name}, {"values", axis.values}, {"monotone", axis.monotone}};
  if (!axis.owners.empty()) json["owners"] = axis.owners;
}

void from_json(const Json& json, Dimension& axis) {
  axis = {json.at("name"), json.at("values"), json.at("monotone"),
          json.value("owners", axis.owners)};
}

KSWEEP_JSON(Tuning, over, search_time, refine, resolution, added_sizes)
KSWEEP_JSON(Draws, axis, columns, rows, tensors)
KSWEEP_JSON(Definition, what, args, flops, bytes, setup, statements, environments)
KSWEEP_JSON(TimerCall, site, number)

namespace autotune {

KSWEEP_JSON(KernelKey, name, digest, device, key, sizes, has_hooks, pick)
KSWEEP_JSON(Candidate, configuration, members)
KSWEEP_JSON(Launch, kernel_key, offered, held)
KSWEEP_JSON(Work, point, call, references, has_check, launches, combinations)
KSWEEP_JSON(Autotuning, kernel_keys, candidates, works, avoided)

}  // namespace autotune

KSWEEP_JSON(ListedSite, position, labels)
KSWEEP_JSON(Listing, sites, arm_axis, is_whole)
KSWEEP_JSON(ScriptNote, listing, has_ended, sources, written)
KSWEEP_JSON(Revision, given, commit, root, changed, borrowed)
KSWEEP_JSON(Settings, device, timeout, budget, samples, memory_limit_bytes, seed, isolate, prune,
            method, trace, counters, compare, replicates, max_replicates, effect)

// The raw samples come last, where a reader that has no use for them cuts them off.
void to_json(Json& json, const Measurement& timing) {
#define KSWEEP_WRITE(type, member, initial, rule, column) json[#member] = timing.member;
  KSWEEP_FIGURES(KSWEEP_WRITE)
#undef KSWEEP_WRITE
  json["throttled_samples"] = timing.throttled_samples;
  json["rounds_ns"] = timing.rounds_ns;
  json["samples_ns"] = timing.samples_ns;
  json["host_samples_ns"] = timing.host_samples_ns;
}

void from_json(const Json& json, Measurement& timing) {
  const auto read = [&json](const char* key, auto& member) {
    if (const auto found = json.find(key); found != json.end()) found->get_to(member);
  };
#define KSWEEP_READ(type, member, initial, rule, column) read(#member, timing.member);
  KSWEEP_FIGURES(KSWEEP_READ)
#undef KSWEEP_READ
  json.at("median_ns").get_to(timing.median_ns);
  json.at("throttled_samples").get_to(timing.throttled_samples);
  json.at("rounds_ns").get_to(timing.rounds_ns);
  json.at("samples_ns").get_to(timing.samples_ns);
  json.at("host_samples_ns").get_to(timing.host_samples_ns);
}

KSWEEP_JSON(Record, point, outcome, checked, error, flops, bytes, peak_flops_per_s,
            peak_bytes_per_s, metrics, profile, top_kernels, findings, stage, evidence,
            inferred_from, conclusive, timeout, wall, ended, replicate, device, inputs, timing)

namespace {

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
                          [&](const std::string& name) { return names.insert(name).second; }) &&
      (!draws.weighted || contains(draws.columns, calls_column));
  if (!sound) throw FormatError("its axes and draws do not fit together");
}

void check_tuning(const Settings& settings, const std::vector<Dimension>& axes) {
  const Tuning& tuning = settings.tuning.value();
  const auto is_axis = [&](const std::string& name) {
    return contains(axes, name, &Dimension::name);
  };
  const auto refined = std::ranges::find(axes, tuning.refine, &Dimension::name);
  if (settings.replicates < 2 || tuning.over.empty() ||
      !std::ranges::all_of(tuning.over, is_axis) ||
      (tuning.autotuning &&
       (!tuning.autotuning->is_sound() || tuning.autotuning->candidates.empty() ||
        tuning.autotuning->kernel_keys.empty())) ||
      !(tuning.refine.empty() ||
        (refined != axes.end() && std::ranges::all_of(refined->values, is_size))))
    throw FormatError("its tuning does not fit its axes");
}

/// The method is stored as its flag spells it, and the rest of these only if they were given.
Json encode_settings(const Settings& settings) {
  Json json = settings;
  json["method"] = method_setting(settings.method);
  if (!settings.counter.empty()) json["counter"] = settings.counter;
  if (settings.strict) json["check"] = "strict";
  if (settings.check_timeout) json["check_timeout_ns"] = settings.check_timeout;
  if (settings.tuning) json["tuning"] = settings.tuning;
  if (settings.tuning && settings.tuning->most_regret)
    json["tuning"]["most_regret"] = settings.tuning->most_regret;
  if (settings.tuning && settings.tuning->autotuning)
    json["autotuning"] = settings.tuning->autotuning;
  return json;
}

Settings decode_settings(Json json) {
  json["method"] = parse_method("method", json.at("method").get<std::string>());
  auto settings = json.get<Settings>();
  settings.counter = json.value("counter", settings.counter);
  settings.strict = json["check"] == "strict";
  json["check_timeout_ns"].get_to(settings.check_timeout);
  json["tuning"].get_to(settings.tuning);
  if (settings.tuning) {
    settings.tuning->most_regret = json["tuning"]["most_regret"].get<std::optional<double>>();
    json["autotuning"].get_to(settings.tuning->autotuning);
  }
  return settings;
}

}  // namespace

Json encode_header(const Header& header) {
  const Plan& plan = header.plan;
  Json json{{"format", result_format},
            {"created", header.created},
            {"scenario", plan.scenario},
            {"definition", plan.definition},
            {"axes", plan.grid.dimensions()},
            {"constraints", plan.grid.constraints()},
            {"exclusions", plan.grid.exclusions()},
            {"draws", plan.grid.draws()},
            {"settings", encode_settings(plan.settings)},
            {"provenance", header.provenance},
            {"environments", header.environments},
            {"shard", {header.shard.index, header.shard.count}},
            {"revision", header.revision},
            {"sources", header.sources}};
  // These are stored only if they are set.
  const Definition& definition = plan.definition;
  if (!definition.impls.empty()) json["definition"]["impls"] = definition.impls;
  if (!definition.swaps.empty()) json["definition"]["swaps"] = definition.swaps;
  if (!definition.captured.empty()) json["definition"]["captured"] = definition.captured;
  if (!definition.impl_parameters.empty())
    json["definition"]["impl_parameters"] = definition.impl_parameters;
  if (definition.autocasts) json["definition"]["autocasts"] = true;
  if (definition.against) json["definition"]["against"] = definition.against;
  if (definition.script) json["definition"]["script"] = definition.script;
  if (!definition.references.empty()) json["definition"]["references"] = definition.references;
  if (plan.grid.draws().weighted) json["draws"]["weighted"] = true;
  return json;
}

Header decode_header(const Json& json) {
  auto axes = json.at("axes").get<std::vector<Dimension>>();
  auto draws = json.at("draws").get<Draws>();
  draws.weighted = json.at("draws").value("weighted", false);
  check_shapes(axes, draws);
  auto definition = json.at("definition").get<Definition>();
  definition.impls = json["definition"].value("impls", definition.impls);
  definition.swaps = json["definition"].value("swaps", definition.swaps);
  definition.captured = json["definition"].value("captured", definition.captured);
  definition.impl_parameters =
      json["definition"].value("impl_parameters", definition.impl_parameters);
  definition.autocasts = json["definition"].value("autocasts", false);
  definition.against = json["definition"].value("against", definition.against);
  definition.script = json["definition"].value("script", definition.script);
  definition.references = json["definition"].value("references", definition.references);
  Settings settings = decode_settings(json.at("settings"));
  if (settings.tuning) check_tuning(settings, axes);
  Header header{.plan = {.scenario = json.at("scenario"),
                         .definition = std::move(definition),
                         .grid = Grid{std::move(axes), json.at("constraints"),
                                      json.at("exclusions"), std::move(draws)},
                         .settings = std::move(settings)},
                .provenance = json.at("provenance"),
                .created = json.at("created"),
                .environments = json.at("environments"),
                .shard = {json.at("shard").at(0), json.at("shard").at(1)},
                .revision = json.value("revision", std::int64_t{0}),
                .sources = json.value("sources", std::vector<Source>{})};
  if (const autotune::Autotuning* const known = header.plan.autotuning())
    header.plan.grid = with_candidates(header.plan.grid, *known);
  migrate_header(header);
  header.plan.implied_tf32 = tf32_of(header.provenance);
  return header;
}

Json encode_record(const Record& record) {
  Json json = Json::object();
  if (!record.timer_call.site.empty()) json["timer_call"] = record.timer_call;
  if (!record.sources.empty()) json["sources"] = record.sources;
  if (!record.arithmetic.empty()) json["arithmetic"] = record.arithmetic;
  if (!record.check_steps.empty()) json["check_steps"] = record.check_steps;
  if (record.compared_calls > 0) json["compared_calls"] = record.compared_calls;
  if (!record.reference_dtype.empty()) json["reference_dtype"] = record.reference_dtype;
  if (record.reference_slices > 0) json["reference_slices"] = record.reference_slices;
  if (!record.differentiated.empty()) json["differentiated"] = record.differentiated;
  // For those who read a journal themselves, these two repeat the texts of the findings.
  json["remarks"] = remarks_of(record);
  if (!record.evidence.empty() && std::ranges::any_of(record.findings, is_evidence))
    json["own_evidence"] = record.evidence;
  json.update(record);
  if (record.tuning_stage != TuningStage::none) json["tuning_stage"] = record.tuning_stage;
  json["evidence"] = evidence_of(record);
  return json;
}

Json encode_note(const ScriptNote& note) { return {{"script", note}}; }

ScriptNote decode_note(const Json& json) { return json.at("script"); }

Record decode_record(Json json) {
  migrate_record(json);
  auto record = json.get<Record>();
  record.timer_call = json.value("timer_call", record.timer_call);
  record.sources = json.value("sources", record.sources);
  record.arithmetic = json.value("arithmetic", "");
  record.check_steps = json.value("check_steps", record.check_steps);
  record.compared_calls = json.value("compared_calls", record.compared_calls);
  record.reference_dtype = json.value("reference_dtype", "");
  record.reference_slices = json.value("reference_slices", record.reference_slices);
  record.differentiated = json.value("differentiated", record.differentiated);
  record.tuning_stage = json.value("tuning_stage", TuningStage::none);
  if (std::ranges::any_of(record.findings, is_evidence))
    record.evidence = json.value("own_evidence", "");
  return record;
}

}  // namespace ksweep
