#include "harness/core/record.h"

#include <fmt/format.h>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

Findings doubts_in_figures(const Record& record, const Measurement& timing) {
  Findings doubts;
  const auto add_if = [&doubts](bool applies, const Code& code) {
    if (applies) doubts.push_back(finding(code));
  };
  add_if(!timing.throttled_samples.empty(), "throttled");
  add_if(timing.other_processes > 0, "shared GPU");
  add_if(timing.contended, "contended");
  // Of many replicates, one is nearly always unsteady, and the median of them all is unmoved by it.
  add_if(!timing.steady && !timing.mostly_steady, "unsteady");
  add_if(!record.checked, "unchecked");
  if (has_stalls(record)) {
    doubts.push_back(finding(
        "stalls", fmt::format("its mean is {}, and its median {}", format_time(timing.mean_ns, 2),
                              format_time(timing.median_ns, 2))));
  }
  return doubts;
}

}  // namespace

bool has_stalls(const Record& record) {
  constexpr std::int64_t least_stalls = 3;
  constexpr double least_share = 0.1;
  const Measurement* const timing = valid_timing(record);
  // Another process's turn on the GPU looks just like a stall.
  return timing != nullptr && timing->other_processes == 0 && timing->stalls >= least_stalls &&
         timing->stalled_ns >= least_share * timing->median_ns;
}

Findings findings_of(const Record& record) {
  Findings findings;
  if (const Measurement* const timing = valid_timing(record)) {
    findings = doubts_in_figures(record, *timing);
  } else if (record.inferred_from) {
    findings = {finding("inferred", "inferred from " + to_text(*record.inferred_from))};
  } else if (const FindingKind* const kind = kind_of(to_text(record.outcome));
             kind != nullptr && (kind->severity == Severity::failure || !record.evidence.empty())) {
    findings = {{std::string{kind->code}, kind->severity, record.evidence}};
  }
  append(findings, record.findings);
  return findings;
}

std::vector<std::string> doubts_of(const Record& record) {
  return doubt_codes(valid_timing(record) == nullptr ? Findings{} : findings_of(record));
}

std::string evidence_of(const Record& record) {
  std::vector<std::string> texts = map_each(filter(record.findings, is_evidence), &Finding::text);
  if (!record.evidence.empty()) texts.insert(texts.begin(), record.evidence);
  return join(texts, "; ");
}

std::vector<std::string> remarks_of(const Record& record) {
  return map_each(filter(record.findings, std::not_fn(is_evidence)), &Finding::text);
}

}  // namespace ksweep
