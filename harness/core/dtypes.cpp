#include "harness/core/dtypes.h"

#include <map>

#include "harness/core/call.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {

std::string plain_dtype(std::string_view spelling) {
  // Those of people, of PyTorch's operator logs, and of its profiler.
  static const std::map<std::string, std::vector<std::string>> aliases{
      {"float32", {"fp32", "f32", "float"}},
      {"float64", {"fp64", "f64", "double"}},
      {"float16", {"fp16", "f16", "half"}},
      {"bfloat16", {"bf16"}},
      {"int64", {"i64", "long", "long int"}},
      {"int32", {"i32", "int"}},
      {"int16", {"i16", "short", "short int"}},
      {"int8", {"i8", "signed char"}},
      {"uint8", {"u8", "unsigned char"}},
      {"bool", {"b8"}},
      {"complex32", {"c32", "chalf"}},
      {"complex64", {"c64", "cfloat", "complex<float>"}},
      {"complex128", {"c128", "cdouble", "complex<double>"}}};
  std::string name = lower(spelling);
  for (const std::string_view prefix : {"torch.", "c10::"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  for (const auto& [dtype, spellings] : aliases) {
    if (contains(spellings, name)) return dtype;
  }
  return contains(dtype_names, name) || lower(spelling).starts_with("torch.")
             ? name
             : std::string{spelling};
}

bool is_floating(std::string_view dtype) {
  return dtype.starts_with("float") || dtype == "bfloat16";
}

bool is_integer(std::string_view dtype) { return dtype.starts_with("int") || dtype == "uint8"; }

// A name ends in its bits, unless it is bool or a floating-point type of one byte.
std::int64_t item_bytes(std::string_view dtype) {
  return parse_integer(dtype.substr(std::min(dtype.find_first_of("123456789"), dtype.size())))
             .value_or(8) /
         8;
}

}  // namespace ksweep
