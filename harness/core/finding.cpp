#include "harness/core/finding.h"

#include "harness/core/ranges.h"

namespace ksweep {

Finding finding(const Code& code, std::string text) {
  return {std::string{code.kind.code}, code.kind.severity,
          text.empty() ? std::string{code.kind.meaning} : std::move(text)};
}

bool has_finding(const Findings& findings, const Code& code) {
  return contains(findings, code.kind.code, &Finding::code);
}

bool is_evidence(const Finding& finding) {
  const FindingKind* const kind = kind_of(finding.code);
  return kind != nullptr && kind->is_evidence;
}

bool is_plain(const Finding& finding) {
  const FindingKind* const kind = kind_of(finding.code);
  return kind != nullptr && kind->meaning == finding.text;
}

std::vector<std::string> doubt_codes(const Findings& findings) {
  std::vector<std::string> codes;
  for (const Finding& one : findings) {
    if (one.severity == Severity::doubt) add_once(codes, one.code);
  }
  return codes;
}

std::string brief(const Finding& finding) {
  if (finding.severity != Severity::doubt) return finding.text;
  return is_plain(finding) ? finding.code : finding.code + ": " + finding.text;
}

}  // namespace ksweep
