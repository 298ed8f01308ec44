#include "harness/checking/parts.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;
using Role = Description::Role;

/// Whether an answer that lacks this part of the expected one is wrong for that.
bool is_owed(const Description& part, const Answer& ours, const Answer& expected) {
  if (part.role == Role::input) return contains(ours.parts, Role::input, &Description::role);
  if (part.role != Role::member || has_text(part.name, "._")) return false;
  // An object of another class may keep the same things under other names.
  const Description* const object = find_part(ours, part.within);
  const Description* const model = find_part(expected, part.within);
  return object != nullptr && model != nullptr && object->text == model->text;
}

}  // namespace

Pairing pair_parts(const Answer& ours, const Answer& expected) {
  const std::size_t outputs = outputs_of(ours).size();
  if (const std::size_t wanted = outputs_of(expected).size(); outputs != wanted) {
    return {.mismatch = {differs,
                         fmt::format("the workload returns {}, and its reference {}",
                                     counted(outputs, "value"), wanted),
                         INFINITY}};
  }
  Pairing pairing;
  for (const Description& part : expected.parts) {
    if (const Description* const own = find_part(ours, part.name)) {
      pairing.parts.push_back({.ours = *own, .expected = part});
    } else if (is_owed(part, ours, expected)) {
      pairing.mismatch.add(part.name, {differs, "is missing", INFINITY});
    } else if (!part.is_gradient()) {
      pairing.unmatched.push_back(part);
    }
  }
  return pairing;
}

double largest_of(const Parts& parts, Role role) {
  double largest = 0;
  for (const Part& part : parts)
    largest = std::max(largest, part.ours.role == role ? part.deviation.typical : 0);
  return largest;
}

const Description* find_part(const Answer& answer, const std::string& name) {
  const auto found = std::ranges::find(answer.parts, name, &Description::name);
  return found == answer.parts.end() ? nullptr : &*found;
}

Descriptions outputs_of(const Answer& answer) {
  return filter(answer.parts, [](const Description& part) { return part.role == Role::output; });
}

Descriptions forward_parts(const Answer& answer) {
  return filter(answer.parts, std::not_fn(&Description::is_gradient));
}

}  // namespace ksweep
