#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "harness/expression/evaluate.h"

namespace ksweep {

/// SplitMix64 (Steele, Lea and Flood 2014). The standard library's distributions differ between
/// platforms, and a draw must not.
class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : state_(seed) {}

  std::uint64_t next();
  /// In [0, 1).
  double unit();
  /// In [least, most].
  std::int64_t between(std::int64_t least, std::int64_t most);
  void shuffle(std::vector<std::int64_t>& items);
  /// Of 0 to count - 1.
  std::vector<std::int64_t> permutation(std::size_t count);

 private:
  std::uint64_t state_;
};

/// The state of one draw.
struct DrawState {
  Random random;
  /// What each keep() gave at the draw's first try.
  std::map<const Expression*, Datum> kept;
};

/// uniform, log, pow2, choice, chance and keep. They refer to `state`.
std::map<std::string, Scope::Function> random_functions(DrawState& state);

}  // namespace ksweep
