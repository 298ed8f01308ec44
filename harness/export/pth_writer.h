#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ksweep {

enum class ElementType : std::uint8_t { float32, float64, int8, int64, boolean };

/// Writes one Python object in the format of `torch.save`, using only what
/// `torch.load(weights_only=True)` accepts. A dictionary takes keys and values in turn.
class PthWriter {
 public:
  void begin_dict();
  void end_dict();
  void begin_tuple();
  void end_tuple();
  void text(std::string_view utf8);
  void integer(std::int64_t number);
  /// Objects become dictionaries and arrays lists.
  void json(const nlohmann::ordered_json& value);
  /// `elements` are in row-major order.
  void tensor(ElementType type, const std::vector<std::size_t>& shape,
              std::span<const double> elements);

  /// The file's bytes.
  [[nodiscard]] std::string finish() &&;

 private:
  void integers(const std::vector<std::size_t>& numbers);

  std::string pickle_ = "\x80\x02";                         // Protocol 2.
  std::vector<std::pair<std::string, std::string>> files_;  ///< The archive's, by name.
};

}  // namespace ksweep
