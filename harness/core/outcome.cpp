#include "harness/core/outcome.h"

#include <vector>

#include "harness/core/text.h"

namespace ksweep {

std::string to_text(Outcome outcome) {
  return std::string{outcome_names.at(static_cast<std::size_t>(outcome))};
}

void OutcomeCounts::add(Outcome outcome, std::size_t count) {
  counts_.at(static_cast<std::size_t>(outcome)) += count;
}

std::size_t OutcomeCounts::operator[](Outcome outcome) const {
  return counts_.at(static_cast<std::size_t>(outcome));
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
