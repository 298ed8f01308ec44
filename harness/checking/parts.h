#pragma once

#include "harness/checking/agreement.h"

namespace ksweep {

/// One part of the workload's answer beside the same part of the reference's.
struct Part {
  protocol::Description ours;
  protocol::Description expected;
  tolerance::Tolerance tolerance;
  double rounding = 0;  ///< The relative tolerance that it would have without a recheck.
  protocol::Deviation deviation;
  tolerance::ReferenceErrors errors;  ///< Zero until a recheck.
  Agreement agreement;
};

using Parts = std::vector<Part>;

struct Pairing {
  Parts parts;                       ///< With only their descriptions.
  Agreement mismatch;                ///< It differs if the workload lacks a part that it must have.
  protocol::Descriptions unmatched;  ///< The reference's other parts that it lacks.
};

Pairing pair_parts(const protocol::Answer& ours, const protocol::Answer& expected);

/// The root mean square of the largest of the expected parts that have this role.
double largest_of(const Parts& parts, protocol::Description::Role role);

/// Null if it has no part of that name.
const protocol::Description* find_part(const protocol::Answer& answer, const std::string& name);
protocol::Descriptions outputs_of(const protocol::Answer& answer);
/// All but its gradients.
protocol::Descriptions forward_parts(const protocol::Answer& answer);

}  // namespace ksweep
