#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace ksweep {

/// What Nsight Compute says that this machine's GPUs can measure. Where it cannot say, every
/// metric passes.
class MetricList {
 public:
  /// `scratch` is a file that it may write and remove.
  MetricList(std::filesystem::path ncu, std::filesystem::path scratch,
             const std::vector<std::string>& metrics);

  /// Both are for one of `metrics`.
  [[nodiscard]] bool lacks(const std::string& metric) const;
  /// Throws InputError, with the nearest name, if it is lacking.
  void require(const std::string& metric) const;

 private:
  using Names = std::set<std::string>;

  [[nodiscard]] Names query(const std::vector<std::string>& flags) const;

  std::filesystem::path ncu_;
  std::filesystem::path scratch_;
  std::map<std::string_view, Names> collections_;  ///< Those that ncu could list.
};

}  // namespace ksweep
