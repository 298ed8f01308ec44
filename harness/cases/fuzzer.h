#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "harness/cases/grid.h"

namespace ksweep {

/// A named expression from a spec.
struct Formula {
  std::string name;
  std::string text;
  std::string origin;  ///< "spec.toml:4: ", to start an error with.
};

struct FuzzedTensor {
  std::string name;
  std::map<std::string, Formula> parts;  ///< By the names in `tensor_parts`.
};

inline const std::vector<std::string> tensor_parts{
    "sizes", "dims", "steps", "contiguous", "min-elements", "max-elements", "max-bytes"};

/// docs/reference/fuzzing.md describes the parts.
struct Fuzzer {
  std::vector<Formula> parameters;
  std::vector<Formula> constraints;
  std::vector<FuzzedTensor> tensors;

  [[nodiscard]] bool empty() const { return parameters.empty() && tensors.empty(); }
  [[nodiscard]] bool defines(const std::string& name) const;
};

/// Draw i depends on the seed and i alone. Throws InputError, naming the constraint that cannot
/// be met.
Draws draw_cases(const Fuzzer& fuzzer, std::int64_t count, std::int64_t seed,
                 std::atomic<std::int64_t>* drawn = nullptr);

}  // namespace ksweep
