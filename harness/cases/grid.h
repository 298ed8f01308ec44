#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/core/case.h"
#include "harness/core/ranges.h"

namespace ksweep {

inline constexpr std::size_t max_cases = 1'000'000;
inline constexpr std::size_t max_axes = 32;

/// An axis with the values that a sweep gives it.
struct Dimension {
  std::string name;
  std::vector<Value> values;
  bool monotone = false;
  /// The impls whose parameter it is; empty for all. Any other runs only at its first value.
  std::vector<std::string> owners;

  bool operator==(const Dimension&) const = default;
};

/// Combinations that were drawn or listed. One axis numbers them, in place of an axis for each.
struct Draws {
  std::string axis;  ///< "draw" or "case"; empty for a plain grid.
  std::vector<std::string> columns;
  std::vector<std::vector<Value>> rows;
  std::vector<std::string> tensors;  ///< Those whose layouts are among the columns.
  bool weighted = false;             ///< The column `calls` says how often each row is called.

  /// Its value in each row. Empty if there is no such column.
  [[nodiscard]] std::vector<Value> column(const std::string& name) const {
    const std::size_t place = std::ranges::find(columns, name) - columns.begin();
    if (place == columns.size()) return {};
    return map_each(rows, [place](const std::vector<Value>& row) { return row.at(place); });
  }

  bool operator==(const Draws&) const = default;
};

inline constexpr const char* calls_column = "calls";

/// Matches a case whose value lies in each of these lists.
using Exclusion = std::vector<Dimension>;

/// Every combination of the dimensions' values, numbered in row-major order.
class Grid {
 public:
  /// Throws InputError past max_cases or max_axes.
  explicit Grid(std::vector<Dimension> dimensions, std::vector<Constraint> constraints = {},
                std::vector<Exclusion> exclusions = {}, Draws draws = {});

  [[nodiscard]] const std::vector<Dimension>& dimensions() const { return dimensions_; }
  [[nodiscard]] const std::vector<Constraint>& constraints() const { return constraints_; }
  [[nodiscard]] const std::vector<Exclusion>& exclusions() const { return exclusions_; }
  [[nodiscard]] const Draws& draws() const { return draws_; }
  /// The values of each candidate of `tune --over autotune`, which its own axis numbers.
  [[nodiscard]] const Draws& configurations() const { return configurations_; }
  void list_configurations(Draws listed) { configurations_ = std::move(listed); }
  [[nodiscard]] std::vector<std::string> names() const;
  /// Those of an expanded case.
  [[nodiscard]] std::vector<std::string> expanded_names() const {
    return joined(joined(names(), draws_.columns), configurations_.columns);
  }
  [[nodiscard]] std::vector<std::string> monotone_axes() const;
  /// The axes that have one value, with it.
  [[nodiscard]] Case fixed() const;
  /// The case without those.
  [[nodiscard]] Case varying(const Case& point) const { return without(point, keys_of(fixed())); }
  /// Null when there is no such dimension.
  [[nodiscard]] const Dimension* find(std::string_view name) const;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] Case at(std::size_t index) const;
  [[nodiscard]] std::optional<std::size_t> index_of(const Case& point) const;
  /// The case that has the first value of these axes, and is otherwise the one at `index`.
  [[nodiscard]] std::size_t first_along(const std::vector<std::string>& axes,
                                        std::size_t index) const;
  /// The axes that are parameters of other impls than this case's.
  [[nodiscard]] std::vector<std::string> foreign_axes(const Case& point) const;
  /// The case that is run in this one's place. The two differ only along its foreign axes.
  [[nodiscard]] std::size_t representative(std::size_t index) const;
  /// The axis, and with `impl` the parameters of impls too.
  [[nodiscard]] std::vector<std::string> with_owned(const std::string& axis) const;
  /// The case, followed by what was drawn or listed for it.
  [[nodiscard]] Case expand(Case point) const;
  /// Whether a dimension is a size, or numbers the draws.
  [[nodiscard]] bool is_shape(const Dimension& dimension) const {
    return dimension.monotone || dimension.name == draws_.axis;
  }
  /// Skips every case but these, by index. A run that has grown need not fill its grid.
  /// `offered` also has those that some command's grid held, and skipped. It may be empty.
  void restrict_to(std::vector<bool> asked, std::vector<bool> offered) {
    asked_ = std::move(asked);
    offered_ = std::move(offered);
  }
  /// Whether the case could run, and no command's grid held it.
  [[nodiscard]] bool is_left_out(std::size_t index) const;
  /// Why a case is skipped; empty if it runs.
  [[nodiscard]] std::optional<std::string> skip_reason(const Case& point) const;

  /// The cases that run, with those of one shape next to each other.
  [[nodiscard]] std::vector<std::size_t> by_shape() const;
  /// The same, but no case comes before one that is smaller along the monotone axes.
  [[nodiscard]] std::vector<std::size_t> smallest_first() const;

 private:
  [[nodiscard]] std::optional<std::string> rule_against(const Case& point) const;
  [[nodiscard]] std::size_t position(std::size_t index, std::size_t dimension) const;

  std::vector<Dimension> dimensions_;
  std::vector<Constraint> constraints_;
  std::vector<Exclusion> exclusions_;
  Draws draws_;
  Draws configurations_;
  std::vector<bool> asked_;  ///< Empty for all.
  std::vector<bool> offered_;
  std::vector<std::map<Value, std::size_t>> positions_;
  std::vector<std::size_t> strides_;
  std::size_t size_ = 1;
  bool has_owners_ = false;
};

}  // namespace ksweep
