#pragma once

#include <ksweep/scenario.h>

#include <cstdint>
#include <map>

#include "harness/core/call.h"
#include "harness/core/case.h"

namespace ksweep {

class CaseParams final : public Params {
 public:
  CaseParams(Case point, at::Device device) : point_(std::move(point)), device_(device) {}

  [[nodiscard]] const Value& value(std::string_view axis) const override;
  [[nodiscard]] at::Device device() const override { return device_; }
  [[nodiscard]] at::ScalarType dtype() const override;
  [[nodiscard]] std::string pass() const { return text_of(point_, "pass", "fwd"); }
  [[nodiscard]] bool flag_or(std::string_view axis, bool absent) const;

 private:
  Case point_;
  at::Device device_;
};

class SeededInputs final : public Inputs {
 public:
  /// Each purpose, such as "inputs", has random numbers of its own.
  SeededInputs(std::int64_t seed, const std::string& purpose, const at::TensorOptions& options,
               std::map<std::string, TensorSpec> drawn = {})
      : prefix_(std::to_string(seed) + " " + purpose),
        options_(options),
        drawn_(std::move(drawn)) {}

  at::Tensor normal(at::IntArrayRef shape) override;
  at::Tensor drawn(const std::string& name) override;

 private:
  std::string prefix_;
  at::TensorOptions options_;
  std::map<std::string, TensorSpec> drawn_;
  int made_ = 0;
};

}  // namespace ksweep
