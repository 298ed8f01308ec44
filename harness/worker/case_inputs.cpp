#include "harness/worker/case_inputs.h"

#include "harness/core/checksum.h"
#include "harness/worker/tensors.h"

namespace ksweep {

const Value& CaseParams::value(std::string_view axis) const {
  if (const Value* const found = find_value(point_, axis)) return *found;
  throw std::invalid_argument(
      c10::str("the scenario reads an axis ", axis, " that the case lacks"));
}

at::ScalarType CaseParams::dtype() const {
  return parse_dtype(text_of(point_, "dtype", "float32"));
}

bool CaseParams::flag_or(std::string_view axis, bool absent) const {
  return find_value(point_, axis) == nullptr ? absent : flag(axis);
}

at::Tensor SeededInputs::normal(at::IntArrayRef shape) {
  const std::uint64_t seed = fingerprint(c10::str(prefix_, " ", made_++, " ", shape));
  return make_tensor({.sizes = shape.vec(), .seed = static_cast<std::int64_t>(seed)}, options_);
}

at::Tensor SeededInputs::drawn(const std::string& name) {
  const auto found = drawn_.find(name);
  if (found == drawn_.end()) {
    throw std::invalid_argument("no tensor " + name +
                                " was drawn; declare it in a fuzzer and pass --fuzz");
  }
  return make_tensor(found->second, options_);
}

}  // namespace ksweep
