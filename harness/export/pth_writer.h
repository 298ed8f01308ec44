#pragma once

#include <span>

#include "harness/core/json.h"

namespace ksweep {

enum class ElementType : std::uint8_t { float32, float64, int8, int64, boolean };

/// Writes a tree in the format of `torch.save`, using only what `torch.load(weights_only=True)`
/// accepts. Objects become dictionaries and arrays lists.
class PthWriter {
 public:
  /// Both give a leaf for the tree. `elements` are in row-major order.
  static Json tuple(const Json::array_t& items);
  Json tensor(ElementType type, const std::vector<std::size_t>& shape,
              std::span<const double> elements);
  /// The file's bytes.
  [[nodiscard]] std::string finish(const Json& tree) &&;

 private:
  std::vector<std::pair<std::string, std::string>> files_;  ///< The archive's, by name.
};

}  // namespace ksweep
