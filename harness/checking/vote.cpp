#include "harness/checking/vote.h"

#include <fmt/format.h>

#include <ranges>

#include "harness/core/ranges.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;

/// Each takes room on the disk, and a comparison with every candidate that fits no larger party.
constexpr std::ptrdiff_t most_parties = 8;

std::int64_t count_kept(const Examined& arm, const Description& part) {
  const auto found = std::ranges::find(arm.reused, part.name, &Reused::part);
  return found == arm.reused.end() ? 0 : found->kept;
}

/// Both ran the same code, so their parts go by their names. Their inputs are not compared, since
/// an empty buffer holds whatever was there.
ArmPairing pair_candidates(const Examined& ours, const Examined& theirs) {
  ArmPairing pairing;
  Descriptions free = ours.parts;
  const auto note_if_unwritten = [&](const Description& part, const Examined& other) {
    if (part.role == Description::Role::output || part.is_gradient() ||
        contains(other.holds, part.within, &Description::within))
      pairing.unwritten.push_back(part.title());
  };
  for (const Description& part : theirs.parts) {
    const auto own = std::ranges::find_if(free, [&](const Description& one) {
      return std::tie(one.label, one.sizes, one.dtype) ==
             std::tie(part.label, part.sizes, part.dtype);
    });
    if (own == free.end()) {
      note_if_unwritten(part, ours);
      continue;
    }
    pairing.parts.push_back({.ours = *own, .expected = part});
    if (const std::int64_t more = count_kept(ours, *own) - count_kept(theirs, part); more != 0)
      pairing.stale[part.title()] = std::abs(more);
    free.erase(own);
  }
  for (const Description& part : free) note_if_unwritten(part, theirs);
  return pairing;
}

}  // namespace

void Vote::forget(std::size_t candidate) {
  unexamined_.erase(candidate);
  for (Party& party : parties_) party.members.erase(candidate);
  parties_.remove_if([](const Party& party) { return party.members.empty(); });
  parties_.sort([](auto& one, auto& other) { return one.members.size() > other.members.size(); });
}

void Vote::join_a_party(std::size_t candidate, KeptArm answer, ArmJudge& judge) {
  for (Party& party : parties_) {
    if (!party.answer) continue;
    const ArmPairing pairing = pair_candidates(answer.examined, party.answer->examined);
    const Agreement& agreement = agreements_[{candidate, party.founder}] =
        pairing.parts.empty() ? Agreement{differs, "gives other tensors"}
                              : judge.judge(answer, *party.answer, pairing);
    if (agreement.result != agrees) continue;
    party.members.insert(candidate);
    return;
  }
  // The oldest of the smallest parties makes room.
  auto kept =
      parties_ | std::views::filter([](const Party& one) { return one.answer.has_value(); });
  if (std::ranges::distance(kept) >= most_parties) {
    std::ranges::min_element(kept, {}, [](const Party& one) {
      return one.members.size();
    })->answer.reset();
  }
  parties_.push_back({candidate, std::move(answer), {candidate}});
}

void Vote::examine(std::size_t candidate, const Prepare& request, const Exchange& exchange,
                   const CheckOptions& options) {
  forget(candidate);
  Requests requests{exchange, options.limit};
  try {
    KeptArm answer = examine_arm(requests, request, options);
    ArmJudge judge{requests, request.shelving};
    if (answer.examined.parts.empty()) {
      unexamined_.emplace(candidate,
                          finding("no check", "it returns and writes nothing to compare"));
    } else {
      join_a_party(candidate, std::move(answer), judge);
    }
  } catch (const RequestFailed& failed) {
    unexamined_.emplace(candidate, finding_for(failed.failure));
  }
  parties_.sort([](auto& one, auto& other) { return one.members.size() > other.members.size(); });
}

Verdict Vote::verdict(std::size_t candidate) const {
  if (unexamined_.contains(candidate)) return with_step({.findings = {unexamined_.at(candidate)}});
  std::size_t voters = 0;
  for (const Party& party : parties_) voters += party.members.size();
  if (voters < 2)
    return with_step({.findings = {finding("no check", "no other configuration gave an answer")}});
  const Party& largest = parties_.front();
  const auto own = std::ranges::find_if(
      parties_, [&](const Party& party) { return party.members.contains(candidate); });
  // It may have come before the largest party did, and then met that only through its founder.
  const auto met = [&](const Party& other) {
    return value_or(
        agreements_, {candidate, other.founder},
        value_or(agreements_, {other.founder, own->founder}, {undecidable, "was not compared"}));
  };
  if (parties_.size() > 1 &&
      std::next(parties_.begin())->members.size() == largest.members.size()) {
    const Party& rival = &*own == &largest ? *std::next(parties_.begin()) : largest;
    return with_step(
        {.findings = {finding("undecidable", "no answer has more configurations than any other: " +
                                                 met(rival).detail)}});
  }
  const std::string count = fmt::format("{} of {}", largest.members.size(), voters);
  if (&*own == &largest) {
    return with_step({.checked = true,
                      .findings = {finding("majority", count + " agree")},
                      .compared_calls = 1});
  }
  const Agreement agreement = met(largest);
  const std::string text =
      fmt::format("it differs from {} configurations: {}", count, agreement.detail);
  if (agreement.result != differs) return with_step({.findings = {finding("undecidable", text)}});
  return with_step({.checked = true,
                    .passed = false,
                    .error = agreement.relative_error,
                    .detail = text,
                    .compared_calls = 1});
}

}  // namespace ksweep
