#include "harness/journal/migration.h"

#include <span>

#include "harness/core/ranges.h"
#include "harness/core/switches.h"
#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

/// A part of a sentence of 0.1.0, which had no codes, and the code that the sentence now has.
struct Wording {
  std::string_view part;
  Code code;
};

constexpr std::array remark_wordings = std::to_array<Wording>({
    {"as if packed beforehand", "packed inputs"},
    {"as if it packs them once", "packed inputs"},
    {"it keeps more than", "busy threads"},
    {"the scenario sets PyTorch to", "mislabelled"},
    {"also uses another GPU", "another GPU"},
    {"not interleaved", "not interleaved"},
});

constexpr std::array reason_wordings = std::to_array<Wording>({
    {"check: timeout", "check timeout"},
    {"check: oom", "check oom"},
    {"it has no reference", "no check"},
    {"it has no input, so", "no check"},
    {"its answer is not unique", "no check"},
    {"its answer is not initialised", "no check"},
    {"its answer depends on the layout", "no check"},
});

Finding with_code(const std::string& text, std::span<const Wording> wordings, const Code& other) {
  for (const Wording& wording : wordings) {
    if (has_text(text, wording.part)) return finding(wording.code, text);
  }
  return finding(other, text);
}

/// The evidence of a case that is ok said why it is unchecked, or else why it ran twice.
std::optional<Finding> finding_in_evidence(const Json& record) {
  const std::string text = record.at("evidence");
  if (text.starts_with("the impl has no function")) return finding("no function", text);
  if (text.empty() || record.at("outcome") != "ok") return std::nullopt;
  if (record.at("checked") != true) return with_code(text, reason_wordings, "undecidable");
  return text.starts_with("timed alone") ? finding("timed alone", text)
                                         : finding("fresh worker", text);
}

void add_findings(Json& record) {
  Findings findings;
  for (const Json& remark : record.at("remarks"))
    findings.push_back(with_code(remark, remark_wordings, "remark"));
  if (const auto found = finding_in_evidence(record)) findings.push_back(*found);
  record["findings"] = findings;
}

void add_quartiles(Json& timing) {
  const auto samples = timing.at("samples_ns").get<std::vector<double>>();
  timing.update({{"q1_ns", quartile(samples, 1)}, {"q3_ns", quartile(samples, 3)}});
}

void add_parts_of_method(Json& timing) {
  const std::string spelling = timing.at("method");
  timing["one_by_one"] = spelling.ends_with("_per_call");
  for (const Method method :
       {Method::synchronized, Method::blocked, Method::graph, Method::cupti}) {
    if (has_text(spelling, to_text(method))) timing["timed_by"] = method;
  }
}

/// A run on a GPU that does not record its switches turned TF32 off, which users' code could undo.
void add_switches(Provenance& facts, const Definition& definition) {
  if (!value_or(facts, "device").starts_with("cuda") || facts.contains(matmul_precision)) return;
  facts[matmul_precision] = facts[conv_precision] =
      definition.runs_users_scenario() ? unrecorded_precision : "float32";
}

/// The fact `worker` named the language, and a worker in C++ had checksums of its own.
void add_caller(Provenance& facts) {
  if (facts.contains("called_from") || !facts.contains("worker")) return;
  facts["called_from"] = split(facts.at("worker"), ' ').at(0);
  if (facts.at("called_from") == "C++") facts["checksums"] = "std::hash";
}

}  // namespace

void migrate_header(Header& header) {
  const auto migrate = [&header](Provenance& facts) {
    add_switches(facts, header.plan.definition);
    add_caller(facts);
  };
  migrate(header.provenance);
  for (auto& [name, facts] : header.environments) migrate(facts);
}

/// `replicate` held the stage too: the rounds of the race, 7, 9, and the confirmation from 10 on.
void migrate_tuned_record(Record& record) {
  using enum TuningStage;
  if (record.tuning_stage != none) return;
  for (const auto& [first, stage] :
       {std::pair{10, confirmation}, {9, check}, {7, settling}, {0, race}}) {
    if (record.replicate < first) continue;
    record.tuning_stage = stage;
    record.replicate -= first;
    return;
  }
}

void migrate_record(Json& record) {
  if (!record.contains("findings")) add_findings(record);
  Json& timing = record.at("timing");
  if (!timing.is_object()) return;
  if (!timing.contains("q1_ns")) add_quartiles(timing);
  if (!timing.contains("timed_by")) add_parts_of_method(timing);
}

}  // namespace ksweep
