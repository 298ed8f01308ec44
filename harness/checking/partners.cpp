#include "harness/checking/partners.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "harness/checking/steps.h"
#include "harness/core/checksum.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using enum Agreement::Result;

constexpr const char* step_name = "partners";
/// Each kept answer holds a descriptor, and room on the disk.
constexpr std::size_t most_answers = 256;
constexpr std::int64_t most_bytes = std::int64_t{16} << 30U;
/// A new arm is compared with no more of the earlier ones than this, besides the references.
constexpr int most_meetings = 16;

bool is_of_check(const Finding& one) {
  return contains(std::array{"no check", "undecidable", "check oom", "check timeout", "differs",
                             "not compared", "narrow reference", "majority"},
                  one.code);
}

}  // namespace

Finding finding_for(const protocol::Failure& failure) {
  const std::string cause = first_line(failure.evidence, 200);
  if (failure.outcome == Outcome::oom) return finding("check oom", "check: oom: " + cause);
  if (failure.outcome == Outcome::timeout)
    return finding("check timeout", "check: timeout: pass a longer --check-timeout");
  return finding("undecidable", "its answer could not be kept: " + cause);
}

Verdict with_step(Verdict verdict) {
  using enum CheckStep::Result;
  const std::string reason = verdict.findings.empty() ? verdict.detail : verdict.findings[0].text;
  const auto if_checked = verdict.passed ? passed : failed;
  verdict.steps = {{step_name, verdict.checked ? if_checked : not_run, reason}};
  return verdict;
}

KeptArm examine_arm(Requests& requests, const protocol::Prepare& request,
                    const CheckOptions& options) {
  KeptArm own{.switches = options.switches};
  own.examined = requests.ask(protocol::Examine{
      own.file.path(), derive_seed(request.seed, "examination") / 2, options.limit / 2});
  return own;
}

void Partners::examine(std::size_t arm, const protocol::Prepare& request, const Exchange& exchange,
                       const CheckOptions& options) {
  std::erase_if(kept_, [arm](const Kept& one) { return one.first == arm; });
  State& state = states_[arm];
  state.why_unchecked.reset();
  news_.insert(arm);
  Requests requests{exchange, options.limit};
  try {
    KeptArm own = examine_arm(requests, request, options);
    if (own.examined.parts.empty()) {
      state.why_unchecked = finding("no check", "it returns and writes nothing to compare");
      return;
    }
    state.has_constant_inputs = has_constant_inputs(own.examined);
    kept_.emplace_back(arm, std::move(own));
    ArmJudge judge{requests, request.shelving};
    compare_with_earlier(judge);
  } catch (const RequestFailed& failed) {
    // The fault could as well be that of watching the call, so the time stands.
    state.why_unchecked = finding_for(failed.failure);
  }
  make_room();
}

void Partners::compare_with_earlier(ArmJudge& judge) {
  Kept& latest = kept_.back();
  const std::size_t arm = latest.first;
  if (roster_.is_reference(arm) && latest.second.examined.is_plain) {
    states_[arm].meetings[arm] = {.agreement = judge.judge_alone(latest.second),
                                  .is_with_reference = true,
                                  .is_narrow = latest.second.examined.is_narrow};
  }
  int meetings = 0;
  bool has_met_same_work = false;
  for (Kept& earlier : kept_ | std::views::reverse | std::views::drop(1)) {
    const Relation relation = roster_.relation(arm, earlier.first);
    if (relation == Relation::none) continue;
    if (relation == Relation::reference) {
      meet(judge, latest, earlier);
    } else if (roster_.relation(earlier.first, arm) == Relation::reference) {
      meet(judge, earlier, latest);
    } else if (meetings < most_meetings &&
               !(is_vouched_for(arm) && is_vouched_for(earlier.first))) {
      const bool is_same_work = latest.second.examined.work == earlier.second.examined.work &&
                                latest.second.examined.is_plain && earlier.second.examined.is_plain;
      if (is_same_work && (relation == Relation::repeat || has_met_same_work)) continue;
      if (!meet(judge, latest, earlier) && !meet(judge, earlier, latest)) continue;
      ++meetings;
      has_met_same_work = has_met_same_work || (is_same_work && relation != Relation::distant);
    }
  }
}

bool Partners::meet(ArmJudge& judge, Kept& ours, Kept& expected) {
  const protocol::Examined& own = ours.second.examined;
  const protocol::Examined& theirs = expected.second.examined;
  const Relation relation = roster_.relation(ours.first, expected.first);
  const bool is_reference = relation == Relation::reference;
  if (!is_reference && !theirs.is_plain) return false;
  const std::optional<ArmPairing> pairing = pair_arms(own, theirs, is_reference);
  if (!pairing) return false;
  Meeting meeting{.agreement = judge.judge(ours.second, expected.second, *pairing),
                  .is_with_reference = is_reference,
                  .is_distant = relation == Relation::distant,
                  .is_same_work = own.is_plain && theirs.is_plain && own.work == theirs.work,
                  .is_narrow = theirs.is_narrow || pairing->has_rounded_inputs,
                  .unmatched = pairing->unmatched};
  states_[ours.first].meetings[expected.first] = meeting;
  news_.insert({ours.first, expected.first});
  // Agreement speaks for both. But only a plain arm casts doubt on another.
  if (is_reference) return true;
  const auto reverse = own.is_plain ? pair_arms(theirs, own, false) : std::nullopt;
  if (meeting.agreement.result != agrees && !reverse) return true;
  meeting.agreement = reverse ? judge.judge(expected.second, ours.second, *reverse)
                              : judge.judge_alone(expected.second);
  // A kernel that writes what the plain arm leaves out does not speak for that arm.
  if (const auto other = pair_arms(theirs, own, true); !reverse && other && !other->stale.empty())
    meeting.agreement = judge.judge(expected.second, ours.second, *other);
  meeting.unmatched.clear();
  states_[expected.first].meetings[ours.first] = std::move(meeting);
  return true;
}

bool Partners::is_vouched_for(std::size_t arm) const {
  return std::ranges::any_of(states_.at(arm).meetings | std::views::values, [](const Meeting& one) {
    return one.agreement.result == agrees && !one.is_same_work && !one.is_distant;
  });
}

void Partners::make_room() {
  std::int64_t bytes = 0;
  for (const Kept& one : kept_) bytes += one.second.file.bytes();
  while (kept_.size() > most_answers || (kept_.size() > 1 && bytes > most_bytes)) {
    bytes -= kept_.front().second.file.bytes();
    kept_.pop_front();
  }
}

Verdict Partners::verdict(std::size_t arm) const {
  const State& state = states_.at(arm);
  if (state.why_unchecked) return with_step({.findings = {*state.why_unchecked}});
  if (state.meetings.empty()) {
    return with_step(
        {.findings = {finding(
             "no check", "no other plain PyTorch arm has the same inputs and output shapes")}});
  }
  // A reference outweighs any partner. Arms of the very same work would share a fault, so their
  // agreement counts only if nothing speaks against it.
  const auto& [other, meeting] =
      *std::ranges::min_element(state.meetings, {}, [](const auto& entry) {
        const Meeting& one = entry.second;
        const bool is_weak = one.is_same_work && !one.is_with_reference;
        return std::tuple{!one.is_with_reference, one.is_distant, is_weak, one.agreement.result,
                          one.agreement.relative_error};
      });
  Agreement agreement = meeting.agreement;
  if (agreement.result == agrees && state.has_constant_inputs && !meeting.is_with_reference)
    agreement = {undecidable, "they agree, but only on inputs that are constants"};
  const std::string text = other == arm ? agreement.detail
                                        : fmt::format("{} against {}: {}", roster_.name(arm, other),
                                                      roster_.name(other, arm), agreement.detail);
  Verdict verdict{.checked = agreement.result == agrees, .compared_calls = 1};
  verdict.reference.dtype = meeting.is_narrow ? "" : "float64";
  verdict.reference.slices = 1;
  if (agreement.result != undecidable) verdict.error = agreement.relative_error;
  if (agreement.result == differs && meeting.is_with_reference) {
    verdict.checked = true;
    verdict.passed = false;
    verdict.detail = text;
  } else if (!verdict.checked) {
    verdict.findings = {agreement.result == differs ? finding("differs", text)
                                                    : finding("undecidable", text)};
  } else if (!meeting.unmatched.empty()) {
    verdict.findings = {
        finding("not compared", "not compared: " + steps::some_of(meeting.unmatched))};
  }
  if (verdict.checked && verdict.passed && meeting.is_narrow)
    verdict.findings.push_back(finding("narrow reference",
                                       "the arm that it was compared with did not run wholly in "
                                       "float64, and has rounding errors too"));
  return with_step(std::move(verdict));
}

bool replace_verdict(Record& record, const Verdict& verdict) {
  const std::optional<Verdict> old = verdict_of_partners(record);
  const bool is_same =
      old && std::tie(old->checked, old->passed, old->detail, old->findings) ==
                 std::tie(verdict.checked, verdict.passed, verdict.detail, verdict.findings);
  if (is_same) return false;
  std::erase_if(record.findings, is_of_check);
  add_verdict(record, verdict);
  return true;
}

std::optional<Verdict> verdict_of_partners(const Record& record) {
  if (!contains(record.check_steps, step_name, &CheckStep::name)) return std::nullopt;
  Verdict verdict{.checked = record.checked,
                  .passed = record.outcome == Outcome::ok,
                  .error = record.error,
                  .detail = record.evidence,
                  .findings = filter(record.findings, is_of_check),
                  .steps = record.check_steps,
                  .compared_calls = record.compared_calls};
  verdict.reference.dtype = record.reference_dtype;
  verdict.reference.slices = record.reference_slices;
  return verdict;
}

}  // namespace ksweep
