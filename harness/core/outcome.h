#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ksweep {

/// The numbers are stored in results.pth: new outcomes go at the end.
enum class Outcome : std::uint8_t { ok, wrong, oom, timeout, crash, error, skipped, pending };

inline constexpr std::array<std::string_view, 8> outcome_names{
    "ok", "wrong", "oom", "timeout", "crash", "error", "skipped", "pending"};

constexpr auto names_of(Outcome /*any*/) { return outcome_names; }
std::string to_text(Outcome outcome);

/// A fault in the code under test, where `oom` and `timeout` are results.
constexpr bool is_fault(Outcome outcome) {
  return outcome == Outcome::wrong || outcome == Outcome::crash || outcome == Outcome::error;
}

class OutcomeCounts {
 public:
  void add(Outcome outcome, std::size_t count = 1);
  [[nodiscard]] std::size_t operator[](Outcome outcome) const;

  /// "12 ok, 3 oom".
  [[nodiscard]] std::string text() const;

 private:
  std::array<std::size_t, outcome_names.size()> counts_{};
};

}  // namespace ksweep
