#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ksweep {

/// What a case could leave changed in its worker's process, as seen from outside.
class ProcessState {
 public:
  /// With no pid, nothing ever changes.
  explicit ProcessState(std::int64_t pid = 0);

  /// Whether its directory, standard streams or cores differ, or a new thread is busy. Looking at
  /// new threads takes some 50 ms, once.
  bool has_changed();

 private:
  [[nodiscard]] std::vector<std::string> facts() const;
  [[nodiscard]] std::uintmax_t count_threads() const;
  [[nodiscard]] bool is_busy() const;

  std::int64_t pid_;
  std::string folder_;
  std::vector<std::string> facts_;
  std::uintmax_t threads_;
};

}  // namespace ksweep
