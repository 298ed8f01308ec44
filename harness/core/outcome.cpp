#include "harness/core/outcome.h"

#include <algorithm>
#include <vector>

#include "harness/core/text.h"

namespace ksweep {

std::string to_text(Outcome outcome) {
  return std::string{outcome_names.at(static_cast<std::size_t>(outcome))};
}

std::optional<Outcome> parse_outcome(std::string_view name) {
  const auto* const found = std::ranges::find(outcome_names, name);
  if (found == outcome_names.end()) return std::nullopt;
  return static_cast<Outcome>(found - outcome_names.begin());
}

void OutcomeCounts::add(Outcome outcome, std::size_t count) {
  counts_.at(static_cast<std::size_t>(outcome)) += count;
}

std::size_t OutcomeCounts::operator[](Outcome outcome) const {
  return counts_.at(static_cast<std::size_t>(outcome));
}

bool OutcomeCounts::any_fault() const {
  for (std::size_t code = 0; code < counts_.size(); ++code) {
    if (counts_.at(code) > 0 && is_fault(static_cast<Outcome>(code))) return true;
  }
  return false;
}

std::string OutcomeCounts::text() const {
  std::vector<std::string> parts;
  for (std::size_t code = 0; code < counts_.size(); ++code) {
    if (counts_.at(code) == 0) continue;
    parts.push_back(with_commas(counts_.at(code)) + " " + to_text(static_cast<Outcome>(code)));
  }
  return join(parts, ", ");
}

}  // namespace ksweep
