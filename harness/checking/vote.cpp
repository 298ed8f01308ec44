#include "harness/checking/vote.h"

#include <fmt/format.h>

namespace ksweep {
namespace {

Verdict verdict_by(const Agreement& agreement, const std::string& whose) {
  const std::string text = fmt::format("against {}: {}", whose, agreement.detail);
  const bool is_wrong = agreement.result == Agreement::Result::differs;
  if (!is_wrong && agreement.result != Agreement::Result::agrees)
    return {.findings = {finding("undecidable", text)}};
  return {.checked = true,
          .passed = !is_wrong,
          .error = agreement.relative_error,
          .detail = is_wrong ? text : "",
          .compared_calls = 1};
}

Verdict verdict_among(const Parties& parties, std::size_t candidate) {
  if (parties.voters() < 2)
    return {.findings = {finding("no check", "no other configuration gave an answer")}};
  if (!parties.has_leader()) {
    return {.findings = {finding("undecidable",
                                 "the configurations disagree, and the vote among them is tied: " +
                                     parties.against_rival(candidate).detail)}};
  }
  const std::string count = fmt::format("{} of {}", parties.most_votes(), parties.voters());
  if (!parties.is_leading(candidate))
    return verdict_by(parties.against_rival(candidate), count + " configurations");
  return {
      .checked = true, .findings = {finding("majority", count + " agree")}, .compared_calls = 1};
}

}  // namespace

void Vote::forget(std::size_t candidate) {
  settled_.erase(candidate);
  by_all_.remove(candidate);
  by_returned_.remove(candidate);
}

std::optional<Agreement> Vote::against_references(const KeptArm& answer, ArmJudge& judge) {
  std::optional<Agreement> best;
  for (KeptArm& reference : *references_) {
    const auto pairing = pair_arms(answer.examined, reference.examined, /*is_reference=*/true);
    if (!pairing) continue;
    const Agreement agreement = judge.judge(answer, reference, *pairing);
    if (!best || agreement.result < best->result) best = agreement;
  }
  return best;
}

void Vote::examine(std::size_t candidate, const protocol::Prepare& request,
                   const Exchange& exchange, const CheckOptions& options) {
  forget(candidate);
  Requests requests{exchange, options.limit};
  try {
    const auto answer = std::make_shared<KeptArm>(examine_arm(requests, request, options));
    ArmJudge judge{requests, request.shelving};
    if (answer->examined.parts.empty()) {
      settled_[candidate] = {
          .findings = {finding("no check", "it returns and writes nothing to compare")}};
    } else if (const std::optional<Agreement> agreement = against_references(*answer, judge)) {
      settled_[candidate] = verdict_by(*agreement, "the reference");
    } else {
      by_all_.add(candidate, answer, judge, /*only_returned=*/false);
      by_returned_.add(candidate, answer, judge, /*only_returned=*/true);
    }
  } catch (const RequestFailed& failed) {
    forget(candidate);
    settled_[candidate] = {.findings = {finding_for(failed.failure)}};
  }
}

Verdict Vote::verdict(std::size_t candidate) const {
  if (settled_.contains(candidate)) return with_step(settled_.at(candidate));
  // A written tensor on which most configurations differ is taken for a workspace.
  const bool has_workspace = 2 * by_all_.most_votes() <= by_returned_.most_votes();
  Verdict found = verdict_among(has_workspace ? by_returned_ : by_all_, candidate);
  if (has_workspace && found.checked && found.passed)
    found.findings.push_back(
        finding("not compared",
                "not compared: the tensors that it only writes, which were taken for a workspace"));
  return with_step(std::move(found));
}

}  // namespace ksweep
