#pragma once

#include "harness/checking/parts.h"

/// The reasons for which an answer that differs from its reference may yet be right. Each is a
/// function of the figures that a recheck has measured.
namespace ksweep::excuses {

/// If the reference's own output changes its shape with the dtype: what that leaves of the part's
/// agreement. `own` is that output in the inputs' dtype.
std::optional<Agreement> by_own_shape(const Part& part, const protocol::Description& own);

/// Its indices select other values, and so do the reference's in the inputs' dtype.
bool has_unstable_indices(const Part& part);

/// It is zero but for rounding, on both sides. `largest` is the largest element of any part.
bool is_noise(const Part& part, double largest);

/// It is a gradient that rounding alone decides, and is tiny beside the `largest` of its kind. That
/// of a bias before a softmax is one.
bool is_vanishing_gradient(const Part& part, double largest);

/// Rounding can tip a comparison, and so change an integer by any amount. This holds if only
/// integers differ, and no more often than rounding changes the reference's.
bool are_only_tipped(const Parts& parts);

/// An operator that is its own reference is excused unless some part of its answer is useless.
bool is_merely_inexact(const Parts& parts);

/// Whether a lower precision of arithmetic could be what makes these parts differ.
bool could_be_precision(const Parts& parts);

/// Whether arithmetic of that epsilon, which is float32's or coarser, could explain its errors.
bool could_be_rounding(const Agreement& agreement, double epsilon);

/// Whether all that differs could be the reference's own error, where that is no more precise than
/// the workload. A long sum can lose several percent, so only a gross error is beyond doubt.
bool could_be_reference(const Parts& parts);

/// Whether all that differs could be indices into floating-point inputs, which may have ties.
bool differ_only_in_indices(const Parts& parts, const protocol::Descriptions& inputs);

/// Further nudges only find kinks, which cannot explain errors in most of the elements.
bool is_past_excusing(const Part& part);

/// Integers or codes that differ by chance differ both ways. If these do not, and the reference's
/// own do, this says how they differ. Otherwise it is empty.
std::string one_sided_rounding(const Part& part);

}  // namespace ksweep::excuses
