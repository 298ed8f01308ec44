#include "harness/checking/parties.h"

#include <ranges>

#include "harness/core/ranges.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;

/// Each takes room on the disk, and a comparison with every candidate that fits no larger party.
constexpr std::ptrdiff_t most_parties = 8;

bool is_only_written(const Description& part) {
  return part.role != Description::Role::output && !part.is_gradient();
}

std::int64_t count_kept(const Examined& arm, const Description& part) {
  const auto found = std::ranges::find(arm.reused, part.name, &Reused::part);
  return found == arm.reused.end() ? 0 : found->kept;
}

/// Both ran the same code, so their parts go by their names. Their inputs are not compared, since
/// an empty buffer holds whatever was there.
ArmPairing pair_candidates(Examined ours, Examined theirs, bool only_returned) {
  if (only_returned && !std::ranges::all_of(theirs.parts, is_only_written)) {
    std::erase_if(ours.parts, is_only_written);
    std::erase_if(theirs.parts, is_only_written);
  }
  ArmPairing pairing;
  Descriptions free = ours.parts;
  const auto note_if_unwritten = [&](const Description& part, const Examined& other) {
    if (!is_only_written(part) || contains(other.holds, part.within, &Description::within))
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

void Parties::put_largest_first() {
  parties_.sort([](auto& one, auto& other) { return one.members.size() > other.members.size(); });
}

void Parties::add(std::size_t candidate, const std::shared_ptr<KeptArm>& answer, ArmJudge& judge,
                  bool only_returned) {
  const auto compare = [&](const KeptArm& ours, KeptArm& theirs) {
    const ArmPairing pairing = pair_candidates(ours.examined, theirs.examined, only_returned);
    return pairing.parts.empty() ? Agreement{differs, "gives other tensors"}
                                 : judge.judge(ours, theirs, pairing);
  };
  auto kept = parties_ | std::views::filter([](const Party& one) { return one.answer != nullptr; });
  for (Party& party : kept) {
    const Agreement& agreement = agreements_[{candidate, party.founder}] =
        compare(*answer, *party.answer);
    if (agreement.result != agrees) continue;
    party.members.insert(candidate);
    put_largest_first();
    return;
  }
  // The new party may yet become the largest.
  for (const Party& party : kept)
    agreements_[{party.founder, candidate}] = compare(*party.answer, *answer);
  if (std::ranges::distance(kept) >= most_parties)
    std::ranges::min_element(kept, {}, [](const Party& one) {
      return one.members.size();
    })->answer.reset();
  parties_.push_back({candidate, answer, {candidate}});
}

void Parties::remove(std::size_t candidate) {
  for (Party& party : parties_) party.members.erase(candidate);
  parties_.remove_if([](const Party& party) { return party.members.empty(); });
  put_largest_first();
}

std::size_t Parties::voters() const {
  std::size_t count = 0;
  for (const Party& party : parties_) count += party.members.size();
  return count;
}

std::size_t Parties::most_votes() const {
  return parties_.empty() ? 0 : parties_.front().members.size();
}

bool Parties::has_leader() const {
  return parties_.size() < 2 || std::next(parties_.begin())->members.size() < most_votes();
}

bool Parties::is_leading(std::size_t candidate) const {
  return has_leader() && parties_.front().members.contains(candidate);
}

Agreement Parties::against_rival(std::size_t candidate) const {
  const auto is_own = [&](const Party& party) { return party.members.contains(candidate); };
  const std::size_t founder = std::ranges::find_if(parties_, is_own)->founder;
  const std::size_t rival = std::ranges::find_if_not(parties_, is_own)->founder;
  return value_or(agreements_, {candidate, rival},
                  value_or(agreements_, {founder, rival}, {undecidable, "was not compared"}));
}

}  // namespace ksweep
