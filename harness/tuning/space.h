#pragma once

#include "harness/cases/cells.h"

/// Tuning's decisions, as functions of plain values. docs/reference/tuning.md gives the rules.
namespace ksweep::tuning {

/// A value for each axis of --over. It is numbered as its case at the grid's first shape, so a
/// case's index is its shape's plus its candidate's.
using Candidate = std::size_t;

/// A value for each other axis.
struct Shape {
  std::size_t index = 0;
  std::vector<Candidate> candidates;  ///< Those that run, in order.
  /// Candidates that a grown run has at other shapes, and that no command asked for at this one.
  std::size_t left_out = 0;
  Candidate baseline = 0;
  /// Shapes of one family share a best single candidate. Under --over autotune a family is one
  /// kernel at one key, and otherwise it is the whole run.
  std::size_t family = 0;
  std::optional<autotune::Trial> trial;  ///< That of its baseline, under --over autotune.
};

/// A tuned plan's grid, as shapes and candidates.
class Space {
 public:
  explicit Space(const Plan& plan);

  [[nodiscard]] const Grid& grid() const { return *grid_; }
  /// Those at which any case runs, smallest first.
  [[nodiscard]] const std::vector<Shape>& shapes() const { return shapes_; }

  /// Both have their drawn or listed parameters. A candidate lacks those of other impls.
  [[nodiscard]] Case sizes_of(const Shape& shape) const;
  [[nodiscard]] Case values_of(Candidate candidate) const;

  /// Under --over autotune, these two go between a candidate and its number in the Autotuning.
  [[nodiscard]] std::int64_t number_of(Candidate candidate) const;
  [[nodiscard]] Candidate numbered(std::int64_t number) const;

  /// Those that differ from it by one step along one axis, or by any value of an axis of text.
  [[nodiscard]] std::vector<Candidate> neighbours(Candidate candidate) const;
  /// The sum of the log ratios of their sizes, and 10 for each other difference.
  [[nodiscard]] double distance(const Shape& one, const Shape& other) const;

 private:
  void describe_launch(Shape& shape) const;

  const Grid* grid_;
  const autotune::Autotuning* autotuning_;
  std::vector<std::string> over_;
  std::vector<Shape> shapes_;
};

/// NaN unless it is a number.
double number_in(const Value& value);

}  // namespace ksweep::tuning
