#pragma once

#include <ksweep/axis.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <variant>
#include <vector>

/// Tensors and operator calls as data, which every kind of worker turns into the same thing.
namespace ksweep {

inline constexpr std::array dtype_names{
    "float32",       "float64",     "float16",   "bfloat16",       "int64",           "int32",
    "int16",         "int8",        "uint8",     "bool",           "complex64",       "complex128",
    "float8_e4m3fn", "float8_e5m2", "complex32", "float8_e8m0fnu", "float4_e2m1fn_x2"};

struct Sparsity {
  std::int64_t sparse_dim = 1;
  std::int64_t nnz = 0;
  bool coalesced = true;  ///< If not, every index appears twice.
};

struct TensorSpec {
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;  ///< Empty for a contiguous tensor.
  std::string fill = "randn";         ///< Or rand, randint, full, linspace or posdef.
  double low = 0;                     ///< For randint and linspace, and the value of full.
  double high = 0;
  /// Under randint, a dimension along which no value repeats until all have been used.
  std::optional<std::int64_t> distinct_along;
  std::string dtype;  ///< Empty for the case's.
  bool differentiable = true;
  std::optional<Sparsity> sparsity;
  std::int64_t seed = 0;
  bool on_host = false;  ///< It lies in the CPU's memory, whatever the case's device is.
  bool pinned = false;
  /// Its reuse distance: the MiB of other memory that a model used between two uses of it.
  std::int64_t reuse_mib = 0;
};

/// None, a scalar or text, a tensor, or a list of these.
struct Datum {
  std::variant<std::monostate, Value, TensorSpec, std::vector<Datum>> held;
  std::string keyword;    ///< Empty for a positional argument.
  std::string parameter;  ///< Its name in the schema, once its call is bound. It is not sent.
};

/// The text that stands for an argument which a recording lacks.
inline constexpr const char* unrecorded = "?";

inline bool has_tensor(const Datum& datum) {
  const auto* const list = std::get_if<std::vector<Datum>>(&datum.held);
  return list == nullptr ? std::holds_alternative<TensorSpec>(datum.held)
                         : std::ranges::any_of(*list, has_tensor);
}

void for_each_tensor(std::vector<Datum>& data, auto&& visit) {
  for (Datum& datum : data) {
    if (auto* const tensor = std::get_if<TensorSpec>(&datum.held)) visit(*tensor);
    if (auto* const list = std::get_if<std::vector<Datum>>(&datum.held))
      for_each_tensor(*list, visit);
  }
}

inline double element_count(const std::vector<std::int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<double>{});
}

inline double sparse_positions(const TensorSpec& tensor) {
  return element_count({tensor.sizes.begin(), tensor.sizes.begin() + tensor.sparsity->sparse_dim});
}

struct Call {
  std::string name;  ///< "aten::add" or "aten::add.Tensor".
  std::vector<Datum> arguments;

  // These are not sent to a worker.
  bool is_recorded = false;  ///< It comes from a file, and perhaps from another PyTorch or device.
  bool is_recast = false;    ///< Binding gives its floating-point tensors the case's dtype.
  bool is_bound = false;
  std::vector<std::string> assumptions;  ///< What had to be assumed of a recorded call.
};

/// "add", of "aten::add.Tensor".
inline std::string base_name(const std::string& name) {
  const std::string plain = name.substr(0, name.find('.'));
  return plain.substr(plain.rfind(':') + 1);
}

inline constexpr std::array phase_names{"forward", "backward", "optimizer"};

/// A call that a model made, and how often.
struct RecordedCall {
  Call call;
  std::int64_t calls = 1;
  std::string pass = "fwd";  ///< Or "bwd", where it stands for the backward pass of that call.
  std::string phase;         ///< One of `phase_names`, or empty if that is not known.
  std::vector<std::string> modules;  ///< The classes of those around it, outermost first.
};

}  // namespace ksweep
