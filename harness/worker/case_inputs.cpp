#include "harness/worker/case_inputs.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>

#include <map>

#include "harness/core/checksum.h"

namespace ksweep {

const Value& CaseParams::value(std::string_view axis) const {
  if (const Value* const found = find_value(point_, axis)) return *found;
  throw std::invalid_argument(
      c10::str("the scenario reads an axis ", axis, " that it never declared"));
}

at::ScalarType CaseParams::dtype() const {
  if (find_value(point_, "dtype") == nullptr) return at::kFloat;
  static const std::map<std::string, at::ScalarType> types{
      {"float64", at::kDouble}, {"float32", at::kFloat},
      {"float16", at::kHalf},   {"bfloat16", at::kBFloat16},
      {"int64", at::kLong},     {"int32", at::kInt},
      {"int16", at::kShort},    {"int8", at::kChar},
      {"uint8", at::kByte},     {"complex64", at::kComplexFloat},
      {"bool", at::kBool},      {"complex128", at::kComplexDouble}};
  const auto found = types.find(text("dtype"));
  if (found == types.end()) throw std::invalid_argument("ksweep has no dtype " + text("dtype"));
  return found->second;
}

std::string CaseParams::pass() const {
  return find_value(point_, "pass") == nullptr ? "fwd" : text("pass");
}

at::Tensor SeededInputs::normal(at::IntArrayRef shape) {
  // Drawn in float32 whatever the dtype, so that all dtypes work on the same numbers.
  at::Tensor drawn = at::empty(shape, options_.dtype(at::kFloat));
  if (!drawn.is_meta()) {
    at::Generator generator = at::globalContext().defaultGenerator(drawn.device()).clone();
    generator.set_current_seed(fingerprint(c10::str(prefix_, " ", made_++, " ", shape)));
    drawn.normal_(0, 1, generator);
  }
  return drawn.to(options_);
}

}  // namespace ksweep
