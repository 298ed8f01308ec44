#pragma once

#include "harness/protocol/checks.h"

/// Every number that decides whether an answer is right. docs/checking.md gives the reasons.
namespace ksweep::tolerance {

using Descriptions = std::vector<protocol::Description>;

/// With a wider relative tolerance than this, a wrong answer could pass.
inline constexpr double widest = 0.25;
/// An operator that is its own reference is useless once its mean error passes this.
inline constexpr double useless = 0.1;

/// A recheck moves the inputs by about this share of the tolerance, in up to so many directions and
/// their opposites, and allows each element so many times the movement of the reference.
inline constexpr double nudge = 0.2;
inline constexpr int nudge_directions = 4;
/// A small case can afford three times as many.
inline constexpr double small_elements = 65536;
inline constexpr double sensitivity_weight = 2;

/// A scenario's own tolerance may have been worked out from its original values. On others, which
/// look for tricks and not for rounding, a recheck allows at least this.
inline constexpr double least_on_other_values = 1e-3;

/// By how much a sign, and the norms and products of orthonormal vectors, may be off.
inline constexpr double of_signs = 1e-3;

/// Of the errors of the finite elements, each over the sum of its element's size and scale.
struct Statistics {
  double mean = 0;  ///< Of their sizes.
  /// The least-squares fits of them to a share of each element, and to a share of its scale.
  std::array<double, 2> bias{};
  std::array<double, 2> bias_noise{};  ///< The standard errors of those.
  double unequal = 0;  ///< The share of elements that differ from the expected ones in their dtype.
};

Statistics statistics(const protocol::Deviation& deviation);

/// A right answer underflows where its dtype must.
protocol::Underflow underflow();

/// The epsilon of a dtype, or of "tf32". Zero for one that is exact.
double epsilon(const std::string& dtype);
/// That of the arithmetic on these tensors. `lowered` names a precision that stands in for float32.
double epsilon(const Descriptions& tensors, const std::string& lowered = {});

/// Whether an answer is judged in steps: float8, and bytes that are made from floating point.
bool is_quantised(const protocol::Description& part, const Descriptions& inputs);

/// How far one output or gradient may lie from the expected one.
struct Limits {
  protocol::Allowance allowance;
  double bias = 0;     ///< Beyond its noise. Zero if it is not tested.
  double unequal = 1;  ///< The share of the elements that may differ at all.
};

/// For an answer that was computed with that epsilon.
Limits limits(double epsilon, const protocol::StatedTolerance& stated,
              const protocol::Description& part);
Limits limits_in_steps(const protocol::Description& part);

/// What a recheck has seen of the reference's own errors in one output or gradient.
struct ReferenceErrors {
  double own_mean = 0;  ///< In the inputs' dtype.
  double own_error = 0;
  bool own_selects_wrongly = false;
  double movement = 0;  ///< The largest under a nudge.
  double bias = 0;      ///< The largest of either.
  double unequal = 0;

  void add_own(const protocol::Deviation& deviation);
  void add_nudged(const protocol::Deviation& deviation);
};

Limits widened(Limits limits, const ReferenceErrors& reference_errors);

bool is_biased(double bias, double noise, const Limits& limits);
/// Whether the expected values pass the largest that the part's dtype can hold.
bool overflows(const protocol::Description& part, const protocol::Deviation& deviation);
/// Whether the expected values are far below our errors, so that they may stand for zero.
bool is_negligible(const protocol::Deviation& deviation);
/// Whether the expected values, and ours, are zero but for rounding errors of up to `noise`.
bool is_rounding_noise(const protocol::Deviation& deviation,
                       const ReferenceErrors& reference_errors, double noise);

/// Adds a growth if the scenario has none, from the sizes of a call's inputs and outputs.
protocol::StatedTolerance with_growth(protocol::StatedTolerance stated,
                                      const protocol::Description& answer,
                                      const Descriptions& call);

}  // namespace ksweep::tolerance
