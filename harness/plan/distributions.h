#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "harness/plan/evaluate.h"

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

 private:
  std::uint64_t state_;
};

/// The state of one draw.
struct Dice {
  Random random;
  /// What each keep() gave at the draw's first try.
  std::map<const Expression*, Datum> kept;
};

/// uniform, log, pow2, choice, chance and keep. They refer to `dice`.
std::map<std::string, Scope::Function> random_functions(Dice& dice);

}  // namespace ksweep
