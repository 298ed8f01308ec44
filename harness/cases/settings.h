#pragma once

#include <ksweep/axis.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/autotuning.h"
#include "harness/core/method.h"
#include "harness/core/units.h"

namespace ksweep {

/// What `tune` adds to a run.
struct Tuning {
  std::vector<std::string> over;  ///< The axes of a candidate. The others make a shape.
  std::optional<Nanos> search_time;
  std::string refine;  ///< The size along which crossovers are sought, if any.
  double resolution = 0.03;
  std::vector<Value> added_sizes;  ///< The values of that size which nobody asked for.
  /// A tied finalist that measured this much slower than the best cannot win, since on a noisy
  /// machine almost anything is tied. A journal that does not store it was judged without a limit.
  std::optional<double> most_regret = 0.25;
  std::optional<autotune::Autotuning> autotuning;  ///< Set under --over autotune.

  bool operator==(const Tuning&) const = default;
};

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
  bool strict = false;              ///< The level of --check.
  bool checks = true;               ///< Only a tuning's race goes without.
  std::optional<Nanos> check_timeout;
  bool trace = false;
  bool counters = false;
  std::vector<std::string> counter;  ///< Metrics of Nsight Compute, beside those of `counters`.
  std::string compare;               ///< The axis whose arms are interleaved, if any.
  std::int64_t replicates = 1;       ///< In a Spec, zero until it is given or defaulted.
  std::int64_t max_replicates = 20;
  double effect = 0.02;  ///< The least change that is of interest.
  std::optional<Tuning> tuning;
};

/// The numbers of replicates after which a run judges its pairs, and goes on with only the
/// undecided ones. The run ends at the last number.
std::vector<std::int64_t> decision_points(const Settings& settings);

/// Throws InputError for those that need a GPU.
void require_cpu_settings(const Settings& settings);

/// A setting under the one name that it has as a flag and as a key of a spec.
struct SettingKey {
  std::string name;
  std::string placeholder;  ///< Empty for a switch, which reads "true" or "false".
  std::string help;
  /// `what` is how errors refer to the setting.
  void (*assign)(Settings& settings, std::string_view what, std::string_view text);
};

const std::vector<SettingKey>& setting_keys();

std::string parse_device(std::string_view what, std::string_view text);
/// The devices of a list that `parse_device` has read. For "cuda:all", only the first GPU.
std::vector<std::string> split_devices(const std::string& devices);
/// The names for `Settings::counter`, once each is seen to have the form of a metric.
std::vector<std::string> parse_metrics(std::string_view what, std::vector<std::string> names);
Method parse_method(std::string_view what, std::string_view text);
/// As `parse_method` reads it.
std::string method_setting(Method method);

}  // namespace ksweep
