#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// Whatever ksweep says about a case, a comparison or a run is a finding. Logic reads a finding's
/// code, and only people read its text.
namespace ksweep {

/// A doubt is a reason to trust a time less, and goes wherever that time goes.
enum class Severity : std::uint8_t { note, doubt, failure };

constexpr std::array<std::string_view, 3> names_of(Severity /*any*/) {
  return {"note", "doubt", "failure"};
}

struct FindingKind {
  std::string_view code;
  Severity severity = Severity::note;
  /// The text of a finding that has none of its own. Every doubt has one, for legends.
  std::string_view meaning;
  std::string_view remedy;
  bool is_evidence = false;  ///< Exports put its text under `evidence`, and not under `remarks`.
  bool is_of_a_case = true;  ///< False for a doubt that only a comparison, a tuning or a run gets.
};

/// docs/reference/findings.md lists these.
inline constexpr auto finding_kinds = [] {
  using enum Severity;
  const auto evidence = [](std::string_view code) {
    return FindingKind{.code = code, .is_evidence = true};
  };
  const auto wider_doubt = [](std::string_view code, std::string_view meaning) {
    return FindingKind{.code = code, .severity = doubt, .meaning = meaning, .is_of_a_case = false};
  };
  return std::to_array<FindingKind>({
      // Doubts of a case.
      {"throttled", doubt,
       "power, heat or a low clock held the GPU back in some samples, which are kept"},
      {"shared GPU", doubt, "another process had a context on the GPU"},
      {"contended", doubt, "other work took the worker's core",
       "Stop it or give ksweep a free core with taskset, and add --retry contended; or interleave "
       "the arms with --compare"},
      {"unsteady", doubt, "too few, too scattered or drifting samples"},
      {"unchecked", doubt, "timed, but its answer was not shown to be right"},
      {"stalls", doubt, "some calls take far longer than the rest, which the median hides"},
      {"packed inputs", doubt,
       "the kernel prepares some inputs once, and its time leaves that out"},
      {"view", doubt, "it returns a view of an input, where its reference makes a copy"},
      {"rounding rule", doubt, "it rounds by another rule than its reference"},
      {"constant input", doubt, "it is right only while an input is all ones or all zeros"},
      {"differs", doubt, "its answer differs from that of another arm, which read the same inputs",
       "If that arm is right, name it with --reference"},
      {"on the CPU", doubt, "its tensors are on the CPU, although the run is on a GPU",
       "Pass --device cpu"},
      {"missing state", doubt, "the kernel lacks a buffer that its reference updates"},
      {"busy threads", doubt, "it uses more threads than its value of the axis threads"},
      {"mislabelled", doubt, "it ran under another setting than its axis says"},
      {"another GPU", doubt, "its process also uses another GPU, whose work is not in the time"},
      {"not interleaved", doubt, "the arms did not take turns"},
      {"timed alone", doubt, "it ran out of memory beside the other arms", "", true},
      // Why a case is unchecked.
      evidence("no check"),
      evidence("undecidable"),
      evidence("check timeout"),
      evidence("check oom"),
      // Other notes on a case.
      evidence("fresh worker"),
      evidence("no function"),
      {"skipped"},
      {"inferred"},
      {"method"},
      {"not rotated"},
      {"swapped"},
      {"retimed"},
      {"switches"},
      {"assumed"},
      {"one input set"},
      {"not compared"},
      {"constant weights"},
      {"majority", note, "it has no reference, and most configurations give this answer"},
      {"narrow reference"},
      {"partial check"},
      {"only slices"},
      {"no profile"},
      {"flop count"},
      {"above peak"},
      {"remark"},  // Any other, in a run that was stored without codes.
      // A case's outcome.
      {"wrong", failure},
      {"oom", failure},
      {"timeout", failure},
      {"crash", failure},
      {"error", failure},
      // Of a pair of cases, or of a tuned shape.
      wider_doubt("unlike methods", "the two sides were timed by different methods"),
      wider_doubt("unlike inputs", "the two sides had different inputs"),
      wider_doubt("untried", "some candidates were timed only at other shapes"),
      {"one replicate", note, "one replicate cannot be judged; run with --replicates 5"},
      {"by mean", note, "the ratio is that of the means, which is worse than that of the medians"},
      // Of a run, or of a comparison.
      wider_doubt("old driver",
                  "The driver is older than CUDA 12.5, so brief work on other streams may be "
                  "missing from a time"),
      {"interpreter", doubt,
       "TRITON_INTERPRET=1: the time of a Triton kernel is that of its interpreter"},
      wider_doubt("mixed code", "the run mixes two versions of its code"),
      wider_doubt("unlike runs", "the runs differ in more than their code"),
      {"unfinished", note, "the run is unfinished; repeat its command to finish it"},
      {"borrowed"},
      {"not raced"},
      {"same code"},
      {"no old code"},
      {"edited since"},
  });
}();

/// Null for a code that a later release has added.
constexpr const FindingKind* kind_of(std::string_view code) {
  const auto* const found = std::ranges::find(finding_kinds, code, &FindingKind::code);
  return found == finding_kinds.end() ? nullptr : found;
}

/// A code as the source spells it. One that is not declared above does not compile.
struct Code {
  // NOLINTNEXTLINE(google-explicit-constructor)
  consteval Code(const char* code) : kind(*kind_of(code)) {}

  FindingKind kind;
};

struct Finding {
  std::string code;
  Severity severity = Severity::note;
  std::string text;

  bool operator==(const Finding&) const = default;
};

using Findings = std::vector<Finding>;

/// Without a text, it has the meaning of its kind.
Finding finding(const Code& code, std::string text = {});

bool has_finding(const Findings& findings, const Code& code);
bool is_evidence(const Finding& finding);
/// Whether its text says no more than its code.
bool is_plain(const Finding& finding);

/// The codes of the doubts among them, each once.
std::vector<std::string> doubt_codes(const Findings& findings);

/// For a cell of a table: a doubt's code, followed by any text of its own, or another's text.
std::string brief(const Finding& finding);

}  // namespace ksweep
