#pragma once

#include <ksweep/axis.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

/// Tensors and operator calls as data, which every kind of worker turns into the same thing.
namespace ksweep {

inline constexpr std::array dtype_names{
    "float32", "float64", "float16", "bfloat16",  "int64",      "int32",         "int16",
    "int8",    "uint8",   "bool",    "complex64", "complex128", "float8_e4m3fn", "float8_e5m2"};

struct Sparsity {
  std::int64_t sparse_dim = 1;
  std::int64_t nnz = 0;
  bool coalesced = true;  ///< If not, every index appears twice.
};

struct TensorSpec {
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;  ///< Empty for a contiguous tensor.
  std::string fill = "randn";         ///< Or rand, randint or full.
  double low = 0;                     ///< For randint, and the value of full.
  double high = 0;
  std::string dtype;  ///< Empty for the case's.
  bool differentiable = true;
  std::optional<Sparsity> sparsity;
  std::int64_t seed = 0;
};

/// None, a scalar or text, a tensor, or a list of these.
struct Datum {
  std::variant<std::monostate, Value, TensorSpec, std::vector<Datum>> held;
  std::string keyword;  ///< Empty for a positional argument.
};

inline bool has_tensor(const Datum& datum) {
  const auto* const list = std::get_if<std::vector<Datum>>(&datum.held);
  return list == nullptr ? std::holds_alternative<TensorSpec>(datum.held)
                         : std::ranges::any_of(*list, has_tensor);
}

struct Call {
  std::string name;  ///< "aten::add" or "aten::add.Tensor".
  std::vector<Datum> arguments;
};

}  // namespace ksweep
