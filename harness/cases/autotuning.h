#pragma once

#include <optional>

#include "harness/cases/grid.h"
#include "harness/core/script.h"
#include "harness/core/steering.h"

/// What `tune --over autotune` has found out about the kernels that its work launches. Everything
/// is only ever added at the end, so its numbers last. core/steering.h defines the terms.
namespace ksweep::autotune {

/// The two axes that such a tuning adds. The second numbers the configurations.
inline constexpr const char* kernel_axis = "triton_kernel";
inline constexpr const char* candidate_axis = "autotune";
/// The value of the first for all of a work's kernels at once.
inline constexpr const char* all_kernels = "(all)";

/// A kernel at one key. Triton gives it one configuration, whatever work launches it.
struct KernelKey {
  std::string name;  ///< No kernel with another digest has it.
  std::string digest;
  std::string device;
  Case key;
  std::vector<std::string> sizes;  ///< As in a Sighting.
  bool has_hooks = false;
  std::optional<std::int64_t> pick;  ///< The candidate that Triton's own autotuner took.

  bool operator==(const KernelKey&) const = default;
};

/// One configuration, or else one candidate for each of a work's launches.
struct Candidate {
  Case configuration;
  std::vector<std::int64_t> members;

  bool operator==(const Candidate&) const = default;
};

struct Launch {
  std::int64_t kernel_key = 0;
  std::vector<std::int64_t> offered;
  /// The candidate that it has while another launch is tuned. This is its baseline too.
  std::int64_t held = 0;

  bool operator==(const Launch&) const = default;
};

/// One case of the scenario or the script.
struct Work {
  Case point;
  TimerCall call;                     ///< For a script.
  std::vector<TimerCall> references;  ///< The script's arms that --reference names for it.
  bool has_check = false;
  std::vector<Launch> launches;  ///< Each kernel and key once, in the order of the timed call.
  /// The candidates for all the launches at once. The last two are the held ones and the winners.
  std::vector<std::int64_t> combinations;

  /// The value of `kernel_axis` for each launch. A kernel's second key is "name#2".
  [[nodiscard]] std::vector<std::string> labels(const std::vector<KernelKey>& keys) const;
  bool operator==(const Work&) const = default;
};

struct Autotuning {
  std::vector<KernelKey> kernel_keys;
  std::vector<Candidate> candidates;
  std::vector<Work> works;
  Avoided avoided;

  /// Both give its number, and add it if it is new.
  std::int64_t add(const Candidate& candidate);
  std::int64_t add(const Sighting& sighting);
  /// Each launch has the candidate in its place in `members`.
  [[nodiscard]] Steering steering(const Work& work, const std::vector<std::int64_t>& members) const;
  /// Whether each of its launches is held at what Triton's own autotuner picked.
  [[nodiscard]] bool is_held_at_picks(const Work& work) const;
  /// Whether each of its numbers is that of something.
  [[nodiscard]] bool is_sound() const;
  bool operator==(const Autotuning&) const = default;
};

/// What a case of such a tuning stands for.
struct Trial {
  std::size_t work = 0;
  std::optional<std::size_t> launch;  ///< Empty for all at once.
  std::int64_t candidate = 0;
};

/// The `point` of the work to which a case belongs.
Case work_point(const Grid& grid, const Case& point);
/// Empty if that work has no such launch.
std::optional<Trial> trial_of(const Autotuning& known, const Grid& grid, const Case& point);
Steering steering_for(const Autotuning& known, const Trial& trial);

/// The works' grid with the two axes, whether or not it had them. It skips each case that is no
/// candidate of a launch.
Grid with_candidates(const Grid& works, const Autotuning& known);

}  // namespace ksweep::autotune
