#pragma once

#include "harness/protocol/checks.h"

/// Every number that decides whether an answer is right. docs/measuring.md gives the reasons.
namespace ksweep::tolerance {

using Descriptions = std::vector<protocol::Description>;

/// With a wider relative tolerance than this, a wrong answer could pass.
inline constexpr double widest = 0.25;
/// A recheck moves the inputs by this share of the tolerance, in so many directions and their
/// opposites, and allows so many times the movement of the reference.
inline constexpr double nudge = 0.25;
inline constexpr int nudge_directions = 2;
inline constexpr double slack_weight = 2;

/// A right answer underflows where its dtype must.
protocol::Underflow underflow();

/// The epsilon of the least precise among them; zero if all are exact. TF32 has float16's.
double epsilon(const Descriptions& tensors, bool tf32 = false);

/// The relative error allowed of an answer that was computed with that epsilon.
double relative(double epsilon, const protocol::StatedTolerance& stated);

/// Adds a growth if the scenario has none, from the sizes of a call's inputs and outputs.
protocol::StatedTolerance with_growth(protocol::StatedTolerance stated,
                                      const protocol::Description& answer,
                                      const Descriptions& call);

}  // namespace ksweep::tolerance
