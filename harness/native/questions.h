#pragma once

#include <ksweep/scenario.h>

#include <ATen/core/ivalue.h>

/// The SDK's interfaces. Whatever takes tensor arithmetic or random numbers is a *question* to the
/// worker, so that C++ and Python scenarios share one implementation of it.
namespace ksweep::native {

/// The worker reads `question`, a method's name followed by its arguments, and leaves `answer`.
struct Questions {
  bool (*worker)() = nullptr;  ///< False if it could not answer.
  std::vector<c10::IValue> question;
  Tensors answer;

  static Questions& instance();
  Tensors ask(std::vector<c10::IValue> words);
};

class CaseParams final : public Params {
 public:
  CaseParams(const c10::impl::GenericDict& point, at::Device device, at::ScalarType dtype);

  [[nodiscard]] const Value& value(std::string_view axis) const override;
  [[nodiscard]] at::Device device() const override { return device_; }
  [[nodiscard]] at::ScalarType dtype() const override { return dtype_; }
  [[nodiscard]] bool has(std::string_view axis) const override { return point_.contains(axis); }

 private:
  std::map<std::string, Value, std::less<>> point_;
  at::Device device_;
  at::ScalarType dtype_;
};

class WorkerInputs final : public Inputs {
 public:
  at::Tensor normal(at::IntArrayRef shape) override;
  at::Tensor drawn(const std::string& name) override;
};

class WorkerTrial final : public Trial {
 public:
  WorkerTrial(Tensors inputs, Tensors outputs, bool differentiates)
      : inputs_(std::move(inputs)), outputs_(std::move(outputs)), differentiates_(differentiates) {}

  [[nodiscard]] const Tensors& inputs() const override { return inputs_; }
  [[nodiscard]] const Tensors& outputs() const override { return outputs_; }
  [[nodiscard]] bool differentiates() const override { return differentiates_; }
  Tensors gradients(const Tensors& output_gradients) override;
  at::Tensor normal(at::IntArrayRef shape) override { return WorkerInputs{}.normal(shape); }
  void expect_close(std::string_view what, const at::Tensor& actual, const at::Tensor& expected,
                    const Tolerance& tolerance) override;

 private:
  Tensors inputs_;
  Tensors outputs_;
  bool differentiates_;
};

}  // namespace ksweep::native
