#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace ksweep {

/// How one step of a case's check ended. docs/explanation/checking.md lists the steps.
struct CheckStep {
  enum class Result : std::uint8_t { passed, failed, not_run };

  std::string name;
  Result result = Result::not_run;
  std::string reason;  ///< A step that passed may have none.
};

constexpr std::array<std::string_view, 3> names_of(CheckStep::Result /*any*/) {
  return {"passed", "failed", "not run"};
}

}  // namespace ksweep
