#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/core/method.h"
#include "harness/core/units.h"

namespace ksweep {

/// How cases are run and measured.
struct Settings {
  std::string device = "auto";
  Nanos timeout = std::chrono::seconds{60};
  Nanos budget = std::chrono::milliseconds{500};
  std::optional<std::int64_t> samples;
  std::optional<std::int64_t> memory_limit_bytes;
  std::int64_t seed = 0;
  bool isolate = false;
  bool prune = false;
  Method method = Method::blocked;  ///< The best that a GPU may use.
  bool trace = false;
  bool counters = false;
};

/// A setting under the one name that it has as a flag and as a key of a spec.
struct SettingKey {
  std::string name;
  std::string placeholder;  ///< Empty for a switch, which reads "true" or "false".
  std::string help;
  /// `what` is how errors refer to the setting.
  void (*assign)(Settings& settings, std::string_view what, std::string_view text);
};

const std::vector<SettingKey>& setting_keys();

/// `what` is how errors refer to the setting.
std::string parse_device(std::string_view what, std::string_view text);
Method parse_method(std::string_view what, std::string_view text);
/// As `parse_method` reads it.
std::string method_setting(Method method);

}  // namespace ksweep
