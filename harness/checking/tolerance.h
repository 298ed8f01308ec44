#pragma once

#include "harness/protocol/checks.h"

/// Every number that decides whether an answer is right. docs/explanation/checking.md gives the
/// reasons.
namespace ksweep::tolerance {

using protocol::Descriptions;

/// With a wider relative tolerance than this, a wrong answer could pass.
inline constexpr double widest = 0.25;
/// An operator that is its own reference is useless once its mean error passes this.
inline constexpr double useless = 0.1;

/// A recheck moves the inputs in up to so many directions and their opposites, and allows each
/// element `sensitivity_weight` times the movement of the reference.
inline constexpr int nudge_directions = 4;
/// A small case can afford three times as many.
inline constexpr double small_elements = 65536;
inline constexpr double sensitivity_weight = 2;

/// A scenario's own tolerance may have been worked out from its original values. On others, which
/// look for tricks and not for rounding, a recheck allows at least this.
inline constexpr double least_on_other_values = 1e-3;

/// An honest kernel may lose about half of an update that is as small as its rounding.
inline constexpr double most_lost_update = 0.6;

/// By how much a sign, and the norms and products of orthonormal vectors, may be off.
inline constexpr double of_signs = 1e-3;

/// Of the errors of the finite elements, each over the sum of its element's size and scale.
struct Statistics {
  double mean = 0;  ///< Of their sizes.
  /// The least-squares fits of them to a share of each element, and to a share of its scale.
  std::array<double, 2> bias{};
  std::array<double, 2> bias_noise{};  ///< The standard errors of those.
  double unequal = 0;  ///< The share of elements that differ from the expected ones in their dtype.
  double gain = 0;     ///< The median of each element's error over its value,
  double gain_noise = 0;  ///< and its standard error.
};

Statistics statistics(const protocol::Deviation& deviation);

/// A right answer underflows where its dtype must.
protocol::Underflow underflow();

/// The epsilon of a dtype, or of "tf32". Zero for one that is exact.
double epsilon(const std::string& dtype);
/// That of the arithmetic on these tensors. `lowered` names a precision that stands in for float32.
double epsilon(const Descriptions& tensors, const std::string& lowered = {});

/// That of the arithmetic which gave one part of an answer, from these inputs.
double epsilon_of(const protocol::Description& part, const Descriptions& inputs,
                  const std::string& lowered);

/// Whether an answer is judged in steps: floating point of one byte or less, and bytes that are
/// made from floating point.
bool is_quantised(const protocol::Description& part, const Descriptions& inputs);

/// How far one part of an answer may lie from the expected one. A limit of zero is not tested.
struct Tolerance {
  protocol::ElementTolerance element;
  double bias = 0;  ///< Beyond its noise.
  double gain = 0;  ///< Likewise.
  /// A gain past this is within `gain` only because rounding the inputs could cause it.
  double certain_gain = 0;
  double mean = 0;
  double lost_update = 0;
  double unequal = 1;  ///< The share of the elements that may differ at all.
};

/// For a part that was computed with that epsilon.
Tolerance for_rounding(double epsilon, const protocol::StatedTolerance& stated,
                       const protocol::Description& part);
/// For a part of any dtype: by its rounding, in steps, or exactly.
Tolerance for_part(double epsilon, const protocol::StatedTolerance& stated,
                   const protocol::Description& part, const protocol::Description& expected,
                   const Descriptions& inputs);
Tolerance in_steps(const protocol::Description& part);
/// For a reference that is no more precise than the workload, so that its errors add to those.
Tolerance for_two_sides(Tolerance tolerance);
/// The limit on the mean error of a part that is stored in 16 bits, and otherwise zero.
double mean_limit(const protocol::Description& part);

/// The share of itself by which a recheck moves each input, given the forward parts of the answer.
std::vector<double> nudges(const Descriptions& inputs, const Descriptions& outputs,
                           const std::string& lowered);

/// What a recheck has seen of the reference's own errors in one part.
struct ReferenceErrors {
  protocol::Deviation own;  ///< When it ran in the inputs' dtype.
  // The largest of these under any nudge.
  double movement = 0;
  double nudged_mean = 0;
  double nudged_gain = 0;  ///< As far as its elements shared it.
  // The largest of these in either kind of run.
  double bias = 0;
  double unequal = 0;

  void add_own(const protocol::Deviation& deviation);
  void add_nudged(const protocol::Deviation& deviation);
};

Tolerance widened(Tolerance tolerance, const ReferenceErrors& errors,
                  const protocol::Description& part);

/// A gradient is often small by cancellation, as a whole or in some rows, while its errors are
/// those of the larger terms. `typical` is its own size, and `largest` that of the largest of its
/// kind.
Tolerance for_cancellation(Tolerance tolerance, double epsilon, double typical, double largest);

bool is_biased(double bias, double noise, const Tolerance& tolerance);
/// Whether most elements, and the large ones with them, are off by more than that share one way.
bool has_gain(const Statistics& errors, double limit);
/// Whether the expected values pass the largest that the part's dtype can hold.
bool overflows(const protocol::Description& part, const protocol::Deviation& deviation);
/// Whether the expected values are far below our errors, so that they may stand for zero.
bool is_negligible(const protocol::Deviation& deviation);
/// Whether the expected values, and ours, are zero but for rounding errors of up to `noise`.
bool is_rounding_noise(const protocol::Deviation& deviation, const ReferenceErrors& errors,
                       double noise);

/// Adds a growth if the scenario has none, from the sizes of a call's inputs and outputs.
protocol::StatedTolerance with_growth(protocol::StatedTolerance stated,
                                      const protocol::Description& answer,
                                      const Descriptions& call);

}  // namespace ksweep::tolerance
