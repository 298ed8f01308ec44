#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>

#include "harness/core/text.h"

namespace ksweep {

/// The numbers are stored in results.pth: new outcomes go at the end.
enum class Outcome : std::uint8_t { ok, wrong, oom, timeout, crash, error, skipped, pending };

inline constexpr std::array<std::string_view, 8> outcome_names{
    "ok", "wrong", "oom", "timeout", "crash", "error", "skipped", "pending"};

constexpr auto names_of(Outcome /*any*/) { return outcome_names; }

/// A fault in the code under test, where `oom` and `timeout` are results.
constexpr bool is_fault(Outcome outcome) {
  return outcome == Outcome::wrong || outcome == Outcome::crash || outcome == Outcome::error;
}

using OutcomeCounts = std::map<Outcome, std::size_t>;

}  // namespace ksweep
