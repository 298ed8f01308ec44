#include "harness/checking/arm_pairing.h"

#include <algorithm>
#include <set>

#include "harness/core/ranges.h"

namespace ksweep {
namespace {

using namespace protocol;
using Role = Description::Role;
using Digests = std::set<std::string>;

const Descriptions& inputs_of(const Examined& arm) { return arm.is_plain ? arm.reads : arm.holds; }

bool is_constant(const Description& input) { return input.within.starts_with('='); }

/// Constants such as a weight of ones come and go with the way in which an arm is written, so they
/// count only where there is nothing else.
Descriptions telling_inputs(const Examined& arm) {
  const Descriptions varied = filter(inputs_of(arm), std::not_fn(is_constant));
  return varied.empty() ? inputs_of(arm) : varied;
}

Digests digests_of(const Examined& arm) {
  const std::vector<std::string> all = map_each(telling_inputs(arm), &Description::within);
  return {all.begin(), all.end()};
}

bool has_rounded_inputs(const Examined& ours, const Examined& expected) {
  return std::ranges::any_of(telling_inputs(expected), [&](const Description& input) {
    const auto same =
        filter(inputs_of(ours), [&](auto& own) { return own.within == input.within; });
    return !same.empty() && !contains(same, input.dtype, &Description::dtype);
  });
}

bool have_same_inputs(const Examined& ours, const Examined& expected, bool is_reference) {
  const Digests own = digests_of(ours);
  const Digests theirs = digests_of(expected);
  if (own == theirs) return true;
  if (own.empty() || theirs.empty()) return is_reference && own.empty();
  // Which of its tensors a kernel reads cannot be seen.
  if (!ours.is_plain && std::ranges::includes(own, theirs)) return true;
  return is_reference && std::ranges::includes(theirs, own);
}

/// Moves the first of `free` that suits the expected part into the pairing.
bool match(const Description& expected, Descriptions& free, Parts& parts, const auto& suits) {
  const auto own = std::ranges::find_if(free, [&](const Description& one) {
    const bool is_exact = tolerance::epsilon(one.dtype) == 0;
    return one.sizes == expected.sizes && one.is_gradient() == expected.is_gradient() &&
           is_exact == (tolerance::epsilon(expected.dtype) == 0) && suits(one);
  });
  if (own == free.end()) return false;
  parts.push_back({.ours = *own, .expected = expected});
  free.erase(own);
  return true;
}

std::int64_t count_stale(const Part& part, const Examined& ours, const Examined& expected) {
  const auto own = std::ranges::find(ours.reused, part.ours.name, &Reused::part);
  if (own == ours.reused.end()) return 0;
  const auto theirs = std::ranges::find(expected.reused, part.expected.name, &Reused::part);
  if (theirs != expected.reused.end() && theirs->digest == own->digest)
    return own->kept - theirs->kept;
  // Work in place depends on the tensor that it overwrites, as any arm does on its input.
  return contains(inputs_of(expected), own->digest, &Description::within) ? 0 : own->kept;
}

bool has_gradients(const Descriptions& parts) {
  return std::ranges::any_of(parts, &Description::is_gradient);
}

/// Either arm may give more than the other, but what they have in common must be the main thing.
bool have_same_shapes(const Examined& ours, const Examined& expected, const Parts& parts) {
  if (has_gradients(ours.parts) || has_gradients(expected.parts))
    return has_gradients(map_each(parts, &Part::ours));
  return std::ranges::any_of(parts, [&](const Part& part) {
    return part.ours.name == ours.parts[0].name || part.expected.name == expected.parts[0].name;
  });
}

}  // namespace

bool has_constant_inputs(const Examined& arm) {
  return !inputs_of(arm).empty() && std::ranges::all_of(inputs_of(arm), is_constant);
}

std::optional<ArmPairing> pair_arms(const Examined& ours, const Examined& expected,
                                    bool is_reference) {
  if (!have_same_inputs(ours, expected, is_reference)) return std::nullopt;
  ArmPairing pairing{.has_rounded_inputs = has_rounded_inputs(ours, expected)};
  Descriptions free = ours.parts;
  // First by the tensor that was written or differentiated. The rest go by their order, so that one
  // arm may return what the other writes to a buffer.
  const Descriptions rest = filter(expected.parts, [&](const Description& part) {
    const auto is_of_same = [&](const Description& one) { return one.within == part.within; };
    return part.within.empty() || !match(part, free, pairing.parts, is_of_same);
  });
  for (const Description& part : rest) {
    const auto is_result = [&](const Description& one) {
      // An input that only this arm overwrites is its scratch, unless it is all that the arm gives.
      return !one.is_gradient() &&
             (one.role == Role::output || ours.parts[0].role != Role::output ||
              part.role != Role::output);
    };
    if (match(part, free, pairing.parts, is_result)) continue;
    pairing.unmatched.push_back(part.title());
    if (part.role == Role::input && contains(ours.holds, part.within, &Description::within))
      pairing.unwritten.push_back(part.title());
  }
  for (const Part& part : pairing.parts) {
    if (const std::int64_t count = count_stale(part, ours, expected); count > 0)
      pairing.stale[part.ours.title()] = count;
  }
  return have_same_shapes(ours, expected, pairing.parts) ? std::optional{pairing} : std::nullopt;
}

}  // namespace ksweep
