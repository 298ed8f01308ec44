#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "harness/core/record.h"
#include "harness/protocol/messages.h"
#include "harness/sampling/stalls.h"
#include "profiling/nvml/nvml.h"

namespace ksweep {

/// Sampling may stop this early if the median is steady, and is never called settled sooner.
inline constexpr Nanos settling_time = std::chrono::milliseconds{200};

struct SamplingPolicy {
  Nanos budget{};
  std::optional<std::int64_t> samples;  ///< A fixed count, in place of the stopping rule.
  Nanos shortest_sample{};
  std::int64_t most_iterations = 100'000'000;
  bool takes_turns = false;  ///< With other arms, in many short rounds.
  /// The most time, beyond the budget, to spend on calls during which the allocator still grows.
  Nanos growth_allowance{};
};

/// Decides what to measure after a case's first call, and when to stop. It reads no clock.
class Sampler {
 public:
  explicit Sampler(const SamplingPolicy& policy);

  /// Empty once sampling is over.
  [[nodiscard]] std::optional<protocol::Measure> next() const;
  /// `wall` is all that the request cost, untimed work included. `clocks` were read just after it.
  void add(const protocol::Measure& request, const protocol::Timings& timings, Nanos wall,
           const std::optional<profiling::Clocks>& clocks = {});
  [[nodiscard]] Measurement result() const;
  /// Whether other threads did more than `threads` - 1 of them could have.
  [[nodiscard]] bool used_more_threads_than(std::int64_t threads) const;
  /// The requests whose samples have been kept.
  [[nodiscard]] std::size_t rounds() const { return rounds_ns_.size(); }

 private:
  [[nodiscard]] bool is_finished() const;
  [[nodiscard]] bool is_settled() const;
  [[nodiscard]] bool is_contended() const;
  [[nodiscard]] Stalls own_stalls() const;
  /// Whether samples of this length had to give way to longer ones.
  bool lengthen(double sample_ns, double least_ns);
  /// Whether the samples were dropped, because they paid for memory that later calls will reuse.
  bool drop_for_growth(const protocol::Timings& timings, Nanos wall);

  SamplingPolicy policy_;
  double budget_ns_;
  double target_ns_;  ///< The length that a sample should have.
  std::int64_t iterations_ = 1;
  bool calibrated_ = false;
  std::int64_t calls_ = 0;
  double spent_ns_ = 0;
  Nanos spent_growing_{};  ///< It is no part of `spent_ns_`.
  double sample_cost_ns_ = 0;
  std::map<std::int64_t, profiling::Clocks> clocks_;  ///< By sample.
  std::size_t preempted_ = 0;                         ///< Samples.
  double thread_cpu_ns_ = 0;
  double process_cpu_ns_ = 0;
  std::vector<double> rounds_ns_;
  std::vector<double> samples_ns_;
  std::vector<double> host_samples_ns_;
  std::vector<double> interrupted_;  ///< As `find_stalls` takes it.
};

}  // namespace ksweep
