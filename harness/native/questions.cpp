#include "harness/native/questions.h"

namespace ksweep::native {

Questions& Questions::instance() {
  static auto* const questions = new Questions;  // Its tensors must not outlive Python's end.
  return *questions;
}

Tensors Questions::ask(std::vector<c10::IValue> words) {
  question = std::move(words);
  if (!worker()) throw std::runtime_error("the worker could not serve the scenario");
  return std::exchange(answer, {});
}

CaseParams::CaseParams(const c10::impl::GenericDict& point, at::Device device, at::ScalarType dtype)
    : device_(device), dtype_(dtype) {
  for (const auto& entry : point) {
    const c10::IValue& given = entry.value();
    Value& value = point_[entry.key().toStringRef()];
    if (given.isInt()) value = given.toInt();
    if (given.isDouble()) value = given.toDouble();
    if (given.isBool()) value = given.toBool();
    if (given.isString()) value = given.toStringRef();
  }
}

const Value& CaseParams::value(std::string_view axis) const {
  if (const auto found = point_.find(axis); found != point_.end()) return found->second;
  throw std::invalid_argument(
      c10::str("the scenario reads an axis ", axis, " that the case lacks"));
}

at::Tensor WorkerInputs::normal(at::IntArrayRef shape) {
  return Questions::instance().ask({"normal", shape}).at(0);
}

at::Tensor WorkerInputs::drawn(const std::string& name) {
  return Questions::instance().ask({"drawn", name}).at(0);
}

Tensors WorkerTrial::gradients(const Tensors& output_gradients) {
  return Questions::instance().ask({"gradients", output_gradients});
}

void WorkerTrial::expect_close(std::string_view what, const at::Tensor& actual,
                               const at::Tensor& expected, const Tolerance& tolerance) {
  if (!actual.defined() || !expected.defined())
    throw std::invalid_argument(c10::str("expect_close got an undefined tensor for ", what));
  Questions::instance().ask(
      {"expect_close", std::string{what}, actual, expected,
       std::vector{tolerance.growth, tolerance.magnitude, tolerance.relative}});
}

}  // namespace ksweep::native
