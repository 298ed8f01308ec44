#pragma once

#include "harness/cases/cells.h"

namespace ksweep {

inline constexpr std::int64_t max_shards = 10'000;

/// One of several parts of a sweep, each with a journal of its own.
struct Shard {
  std::int64_t index = 0;
  std::int64_t count = 1;

  auto operator<=>(const Shard&) const = default;
};

/// "2/8", counting from 0.
Shard parse_shard(std::string_view text);

/// A guess at a case's cost, in which a small one, which takes its budget, counts as 1.
double estimated_cost(const Grid& grid, std::size_t index);

/// That shard's cells, in their order. They depend on the grid and the arms alone, so every
/// machine splits alike.
std::vector<Cell> take_shard(const Grid& grid, std::vector<Cell> cells, const Shard& shard);

}  // namespace ksweep
