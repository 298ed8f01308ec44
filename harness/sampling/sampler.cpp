#include "harness/sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "harness/core/ranges.h"
#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

constexpr double usual_sample_ns = 1e6;
/// The stopping rule is consulted about this often.
constexpr double request_ns = 25e6;
constexpr double most_samples_a_request = 1000;

/// A sample is pre-empted if it lost more than this share, and a case contended if so many were.
constexpr double most_preempted = 0.05;
constexpr double contended_samples = 0.1;

/// An allocator takes several calls to stop growing: glibc cannot reuse a freed block for the next
/// aligned one until its neighbours are free too. Growth after this many calls is the work's own.
constexpr std::int64_t growing_calls = 16;
/// What new memory may cost. A page fault takes about 3 us in a virtual machine.
constexpr double ns_per_new_byte = 1;
/// Growth matters if it may explain more than this share of the samples' time.
constexpr double harmless_growth = 0.1;

double nanoseconds(Nanos duration) { return static_cast<double>(duration.count()); }

double sample_length(const SamplingPolicy& policy) {
  const double budget = nanoseconds(policy.budget);
  // A short budget still holds 50 samples, and a long one no more than about 5,000.
  const double length = policy.samples
                            ? usual_sample_ns
                            : std::max(std::min(budget / 50, usual_sample_ns), budget / 5000);
  return std::max(length, nanoseconds(policy.shortest_sample));
}

/// The share of each sample for which the machine held the work up.
std::vector<double> interruptions_in(const protocol::Timings& timings) {
  std::vector<double> shares = timings.off_core;
  shares.resize(timings.elapsed_ns.size());
  // A thread that spins while it waits for another is on its core, even if the other is not.
  if (timings.others_preempted) std::ranges::fill(shares, 1);
  return shares;
}

}  // namespace

Sampler::Sampler(const SamplingPolicy& policy)
    : policy_(policy), budget_ns_(nanoseconds(policy.budget)), target_ns_(sample_length(policy)) {}

bool Sampler::is_settled() const {
  return spent_ns_ >= nanoseconds(settling_time) && is_steady(samples_ns_);
}

bool Sampler::is_contended() const {
  return static_cast<double>(preempted_) >
         contended_samples * static_cast<double>(samples_ns_.size());
}

Stalls Sampler::own_stalls() const {
  // A thread that is woken and must wait for a core leaves no trace, and the others wait for it.
  if (is_contended() && used_more_threads_than(1))
    return find_stalls(samples_ns_, std::vector<double>(samples_ns_.size(), 1));
  return find_stalls(samples_ns_, interrupted_);
}

bool Sampler::is_finished() const {
  if (samples_ns_.empty()) return false;
  if (policy_.samples) return std::ssize(samples_ns_) >= *policy_.samples;
  // It takes many samples to learn how often the work stalls.
  return spent_ns_ + (sample_cost_ns_ / 2) >= budget_ns_ ||
         (is_settled() && own_stalls().count == 0);
}

std::optional<protocol::Measure> Sampler::next() const {
  if (is_finished()) return std::nullopt;
  if (!calibrated_) return protocol::Measure{.warmup = 0, .iterations = iterations_, .samples = 1};

  const double cost = std::max(sample_cost_ns_, 1.0);
  // A worker cools while it waits for a request, which only short samples can feel.
  double warmup = cost <= 2 * target_ns_ ? 1 : 0;
  if (samples_ns_.empty()) {
    warmup = std::max(warmup, std::floor(std::min(budget_ns_ / 10, request_ns) / cost));
  }
  const double wanted = policy_.samples
                            ? static_cast<double>(*policy_.samples - std::ssize(samples_ns_))
                            : ((budget_ns_ - spent_ns_) / cost) - warmup;
  const double length = policy_.takes_turns ? std::min(budget_ns_ / 20, request_ns) : request_ns;
  // Requests vary in length, or a stall of every n-th call could always fall into their warm-up.
  const double share =
      1.25 - (std::fmod(static_cast<double>(rounds_ns_.size() + 1) * std::numbers::phi, 1) / 2);
  const double count = std::min({wanted, share * length / cost, most_samples_a_request});
  return protocol::Measure{.warmup = std::llround(warmup),
                           .iterations = iterations_,
                           .samples = std::max<std::int64_t>(1, std::llround(count))};
}

bool Sampler::lengthen(double sample_ns, double least_ns) {
  if (sample_ns >= least_ns || iterations_ >= policy_.most_iterations) return false;
  // A reading near the timer's resolution is not trusted to extrapolate far.
  const double factor = std::min(target_ns_ / std::max(sample_ns, 1.0), 100.0);
  iterations_ = std::min<std::int64_t>(
      std::llround(std::ceil(static_cast<double>(iterations_) * factor)), policy_.most_iterations);
  clocks_.clear();
  preempted_ = 0;
  rounds_ns_.clear();
  calibrated_ = false;
  samples_ns_.clear();
  host_samples_ns_.clear();
  interrupted_.clear();
  return true;
}

bool Sampler::drop_for_growth(const protocol::Timings& timings, Nanos wall) {
  const double cost_ns = static_cast<double>(timings.grown_bytes) * ns_per_new_byte;
  const double timed_ns = std::reduce(timings.elapsed_ns.begin(), timings.elapsed_ns.end());
  if (cost_ns <= harmless_growth * timed_ns || spent_growing_ + wall > policy_.growth_allowance)
    return false;
  spent_growing_ += wall;
  spent_ns_ -= nanoseconds(wall);
  return true;
}

void Sampler::add(const protocol::Measure& request, const protocol::Timings& timings, Nanos wall,
                  const std::optional<profiling::Clocks>& clocks) {
  const auto iterations = static_cast<double>(request.iterations);
  const bool is_early = calls_ < growing_calls;
  calls_ += (request.warmup + request.samples) * request.iterations;
  spent_ns_ += nanoseconds(wall);
  sample_cost_ns_ = nanoseconds(wall) / static_cast<double>(request.samples + request.warmup);
  // Starting and reading a trace can cost more than its samples, however few they are.
  if (request.method == Method::cupti) {
    sample_cost_ns_ =
        std::reduce(timings.elapsed_ns.begin(), timings.elapsed_ns.end(), timings.untimed_ns) /
        static_cast<double>(request.samples);
  }
  // One slow reading can end calibration too soon, so every later request is held to it too.
  // Untimed work counts as length, or a slow reset would be repeated a thousand times a sample.
  const double length =
      median(timings.elapsed_ns) + (timings.untimed_ns / static_cast<double>(request.samples));
  if (lengthen(length, target_ns_ / (calibrated_ ? 4 : 2))) return;

  // The reading that ends calibration is still warm-up, unless the case is too slow to spare it.
  const bool spare = !calibrated_ && sample_cost_ns_ < budget_ns_ / 4;
  calibrated_ = true;
  if (spare || (is_early && drop_for_growth(timings, wall))) return;
  preempted_ +=
      std::ranges::count_if(timings.preempted, [](double share) { return share > most_preempted; });
  thread_cpu_ns_ += timings.thread_cpu_ns;
  process_cpu_ns_ += timings.process_cpu_ns;
  rounds_ns_.push_back(median(timings.elapsed_ns) / iterations);
  for (const double time : timings.elapsed_ns) {
    if (clocks) clocks_[std::ssize(samples_ns_)] = *clocks;
    samples_ns_.push_back(time / iterations);
  }
  append(interrupted_, interruptions_in(timings));
  for (const double time : timings.host_ns) host_samples_ns_.push_back(time / iterations);
}

// Another thread's time is only counted at the scheduler's ticks.
bool Sampler::used_more_threads_than(std::int64_t threads) const {
  return process_cpu_ns_ > ((static_cast<double>(threads) + 0.25) * thread_cpu_ns_) + 5e6;
}

Measurement Sampler::result() const {
  std::vector<double> sm_clocks;
  std::vector<double> memory_clocks;
  std::vector<std::int64_t> throttled;
  for (const auto& [sample, clocks] : clocks_) {
    sm_clocks.push_back(clocks.sm_mhz);
    memory_clocks.push_back(clocks.memory_mhz);
    if (clocks.throttled) throttled.push_back(sample);
  }
  const Stalls stalls = own_stalls();
  return {.median_ns = median(samples_ns_),
          .count = std::ssize(samples_ns_),
          .iterations = iterations_,
          .spread_ns = interquartile_range(samples_ns_),
          .min_ns = quantile(samples_ns_, 0),
          .host_ns = median(host_samples_ns_),
          .sm_clock_mhz = median(sm_clocks),
          .memory_clock_mhz = median(memory_clocks),
          .steady = is_steady(samples_ns_),
          .settled = is_settled(),
          .q1_ns = quartile(samples_ns_, 1),
          .q3_ns = quartile(samples_ns_, 3),
          .contended = is_contended(),
          .mean_ns = stalls.mean_ns,
          .stalls = stalls.count,
          .stalled_ns = stalls.stalled_ns,
          .latest_ns = latest_median(samples_ns_),
          .rounds_ns = policy_.takes_turns ? rounds_ns_ : std::vector<double>{},
          .throttled_samples = throttled,
          .samples_ns = samples_ns_,
          .host_samples_ns = host_samples_ns_};
}

}  // namespace ksweep
