#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

/// The plain values in which a worker describes tensors, and is told how to compare them.
namespace ksweep::protocol {

/// Places among a workload's input tensors, or among its parameters.
using Places = std::vector<std::int64_t>;

/// A tensor that a call is given, or one *part* of its answer.
struct Description {
  enum class Role : std::uint8_t {
    output,
    member,  ///< A tensor inside an object that is an output.
    input,   ///< What an input, or a tensor inside one, holds after the call.
    buffer,  ///< Likewise for a buffer of a module.
    input_gradient,
    parameter_gradient,
  };

  std::vector<std::int64_t> sizes;
  std::string dtype;  ///< Empty for an output that is no tensor or number,
  std::string text;   ///< which is quoted here.
  /// Such as "output 0". The workload and its reference give the same part the same name.
  std::string name;
  std::string label;  ///< What the user calls it, if that is known: a key, or a parameter's path.
  Role role = Role::output;
  /// For a member, the name of its output. For an output, that of the input which it is a view of,
  /// unless the call wrote to that input.
  std::string within;
  /// The dtype of all the inputs, if that is narrower and yet holds every element exactly.
  std::string fits;

  [[nodiscard]] std::string title() const {
    return label.empty() ? name : name + " (" + label + ")";
  }
  [[nodiscard]] bool is_gradient() const { return role >= Role::input_gradient; }
};

using Descriptions = std::vector<Description>;

/// What a scenario says of its own rounding. The SDK's `Tolerance` explains the parts.
struct StatedTolerance {
  double growth = 0;
  double magnitude = 0;
  std::optional<double> relative;
};

/// What a workload offers to be checked by.
struct Checks {
  bool reference = false;
  bool is_own_reference = false;  ///< The reference is the very function that is timed.
  bool own_check = false;
  bool loss = false;           ///< Its timed backward pass starts at a loss.
  bool scores = false;         ///< An accuracy figure or metrics,
  bool scores_output = false;  ///< which are found from an output.
  StatedTolerance tolerance;
  /// The weights that were all ones or all zeros, and were given other values,
  std::vector<std::string> varied_weights;
  /// and those that were left so, because it is not clear which of the other side's they match.
  std::vector<std::string> constant_weights;
  bool has_swaps = false;  ///< It is a model in which --swap replaces some parts.
};

/// Where a check keeps the values and the answers that it is not working on.
struct Shelving {
  /// A set of values, or an answer, of so many bytes leaves the memory that the case may use.
  std::int64_t least_bytes = 0;
  /// So much of that goes to the host's memory, and the rest to unnamed files in `folder`.
  std::int64_t host_bytes = 0;
  std::string folder;
  /// The first call waits in the host's memory while the case is timed, if it is no larger.
  std::int64_t first_call_bytes = 0;
  /// The case is only timed so that it can be checked, and may be slower if that saves memory.
  bool from_the_start = false;
};

/// How to find each element's scale, which starts as the root mean square of the expected tensor.
struct Scaling {
  /// Sentinels are left out of it: the elements within a factor of four of the largest, if they are
  /// at least `least_sentinel`, and `sentinel_gap` times any other. Zero finds none.
  double least_sentinel = 0;
  double sentinel_gap = 0;
  /// It is at most `headroom` times that of any slice, along one dimension, that the element is in.
  /// Slices count if they have `least_slice` elements and over `least_share` of the whole's scale.
  double headroom = 0;
  std::int64_t least_slice = 0;
  double least_share = 0;
  double floor = 0;  ///< No slice lowers it to less than this share of the whole's scale.
};

/// An element may be off by `relative` times the sum of its own size and the larger of `magnitude`
/// and its scale, plus one step, plus `sensitivity_weight` times the sum of its own sensitivity and
/// the median one. With sensitivity, a slice that is larger than the whole also raises its
/// elements' scale.
struct ElementTolerance {
  std::string part;
  double relative = 1;
  double magnitude = 0;
  Scaling scaling;
  double step = 0;  ///< A step is the larger of this and `step_share` of the element.
  double step_share = 0;
  double sensitivity_weight = 0;
  bool updates = false;     ///< Whether to find the deviation's `lost_update`.
  bool statistics = false;  ///< Whether to find the deviation's `moments`.
  /// Indices that select from an input are compared by the values that they select, and may be off
  /// by this, in place of `relative`. Zero compares them as they are.
  double selected = 0;
};

/// By dtype, the distance from the expected value that counts as none.
using Underflow = std::map<std::string, double>;

/// Statistics of the errors in one tensor.
struct Moments {
  double elements = 0;
  double counted = 0;  ///< Those that are finite, and no sentinels.
  double unequal = 0;  ///< Those that differ from the expected one, once that has their dtype.
  double higher = 0;   ///< Of those, the ones that are higher,
  double larger = 0;   ///< and the ones that are farther from zero.
  /// Sums, in which r is an element's error, x its value and s its scale, each over the sum of its
  /// size and scale. In a complex tensor x and s are zero.
  double r_size = 0;
  double rr = 0;
  double rx = 0;
  double xx = 0;
  double rs = 0;
  double ss = 0;
  /// An element's *gain* is its error over its expected value. These are of a sample of them.
  double gains = 0;
  double median_gain = 0;
  double gain_spread = 0;  ///< The interquartile range.
};

/// How far one tensor lies from another. NaN and infinity are equal only to themselves. All zero if
/// the two have different shapes, or no elements.
struct Deviation {
  double worst = 0;  ///< The largest error, as a multiple of what its element is allowed.
  /// That element's place in row-major order, and its real and imaginary parts.
  std::int64_t index = 0;
  std::array<double, 2> found{};
  std::array<double, 2> expected{};
  double largest_error = 0;     ///< Leaving out the finite errors of sentinels.
  double largest = 0;           ///< Of the finite expected elements,
  double largest_ordinary = 0;  ///< and of those that are no sentinels.
  double typical = 0;           ///< The root mean square of the latter.
  bool any_finite = false;
  bool all_finite = false;
  double median_sensitivity = 0;
  /// These are the values that indices select. A repeated or impossible index selects NaN.
  bool selected = false;
  /// Nothing was compared: the two are objects without an equality, or no element is defined.
  bool left_out = false;
  Moments moments;
  /// If the expected tensor is an input plus a small update that does not merely rescale its rows:
  /// the share of that update which the other lacks. It is 2 for an update in the other direction.
  double lost_update = 0;
};

/// Figures of one part of a random answer that hardly change from call to call. Elements are first
/// clipped to the largest of the expected ones.
struct Summary {
  std::string part;
  double elements = 0;
  double clip = 0;
  double mean = 0;
  double mean_size = 0;
  double root_mean_square = 0;
  double zeros = 0;    ///< As a share of the elements.
  double overlap = 0;  ///< The mean of its products with the expected elements, over their scale.
};

/// The bytes that surround the tensors of a *guarded* call. Each input is moved to new memory, and
/// so is each tensor that the call makes.
struct Guards {
  /// Without one, an input is surrounded by what the rest of its storage held, and then by zeros.
  std::optional<std::int64_t> around_inputs;
  /// Without one, zeros. It also fills the tensors that are made without values.
  std::optional<std::int64_t> around_new;
};

/// A place outside a tensor that a call wrote to, or that its answer depends on.
struct Trespass {
  std::string tensor;                  ///< Empty if there is no such place, or none was found.
  std::optional<std::int64_t> offset;  ///< In elements, from the tensor's first.
  std::int64_t bytes = 0;              ///< The number that were written.
};

/// A comparison that a scenario's own check asked for, measured with a `relative` of 1.
struct Expectation {
  std::string what;
  Description actual;
  Description expected;
  StatedTolerance tolerance;
  Deviation deviation;
};

}  // namespace ksweep::protocol
