#include "harness/cases/shards.h"

#include <algorithm>
#include <set>

#include "harness/core/errors.h"
#include "harness/core/text.h"

namespace ksweep {

Shard parse_shard(std::string_view text) {
  const std::vector<std::string> parts = split(text, '/');
  const auto index = parse_integer(parts[0]);
  const auto count = parts.size() == 2 ? parse_integer(parts[1]) : std::nullopt;
  if (index && count && *index >= 0 && *index < *count && *count <= max_shards)
    return {*index, *count};
  throw InputError("--shard '{}' must be I/N, with I from 0 to N - 1 and N up to {}, such as 0/8",
                   text, with_commas(max_shards));
}

double estimated_cost(const Grid& grid, std::size_t index) {
  double volume = 1;
  for (const auto& [name, value] : grid.expand(grid.at(index))) {
    const Dimension* const axis = grid.find(name);
    const bool drawn_size = axis == nullptr && grid.draws().tensors.empty();
    if (const auto* const size = std::get_if<std::int64_t>(&value);
        size != nullptr && (drawn_size || (axis != nullptr && axis->monotone))) {
      volume *= std::max(1.0, static_cast<double>(*size));
    }
    for (const std::string& size :
         split(axis == nullptr && name.ends_with("_shape") ? to_text(value) : "", 'x')) {
      volume *= std::max(1.0, parse_real(size).value_or(1));
    }
  }
  // The largest end in a timeout or a lack of memory, and so all cost about the same.
  return std::min(1 + (volume / 0x1p24), 1000.0);
}

// The dearest cell goes to the shard with the least so far (Graham 1969).
std::vector<Cell> take_shard(const Grid& grid, std::vector<Cell> cells, const Shard& shard) {
  if (shard.count == 1) return cells;
  std::vector<std::pair<double, std::size_t>> costs(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    costs[i].second = i;
    for (const std::size_t index : cells[i]) costs[i].first += estimated_cost(grid, index);
  }
  std::ranges::sort(costs, std::greater{});
  std::set<std::pair<double, std::int64_t>> loads;
  for (std::int64_t index = 0; index < shard.count; ++index) loads.emplace(0, index);
  for (const auto& [cost, place] : costs) {
    const auto [load, lightest] = loads.extract(loads.begin()).value();
    loads.emplace(load + cost, lightest);
    if (lightest != shard.index) cells[place].clear();
  }
  std::erase(cells, Cell{});
  return cells;
}

}  // namespace ksweep
