#include "harness/checking/limits.h"

#include <algorithm>
#include <cmath>

#include "harness/checking/tolerance.h"
#include "harness/core/console.h"
#include "harness/core/ranges.h"

namespace ksweep::limits {
namespace {

constexpr std::int64_t mib = std::int64_t{1} << 20U;

bool is_gpu(const Provenance& device) { return device.contains("compute_capability"); }

}  // namespace

// A request may prepare the case again, call a reference that is far slower than the kernel, and
// move several copies of the tensors to a disk or from it.
Nanos time_for(const Cost& cost, Nanos timeout) {
  const double ns = static_cast<double>((least_time + (10 * cost.set_up)).count()) +
                    (100 * cost.call_ns) + (40 * static_cast<double>(cost.peak_bytes));
  return ns < static_cast<double>(timeout.count()) ? Nanos{std::llround(ns)} : timeout;
}

std::string scratch_folder() {
  const std::string_view chosen = variable("TMPDIR");
  return chosen.empty() ? "/var/tmp" : std::string{chosen};
}

// A check keeps about a dozen sets of tensors, so those that stay take under a tenth of the room.
// On the CPU, the host's memory is the very memory that the case may use.
protocol::Shelving shelving_for(const protocol::Ready& ready, std::int64_t spare_bytes) {
  const Provenance& device = ready.provenance;
  const std::int64_t limit =
      parse_integer(value_or(device, "memory_limit_bytes"))
          .value_or(parse_integer(value_or(device, "device_memory_bytes")).value_or(INT64_MAX));
  return {
      .least_bytes = std::min((is_gpu(device) ? 256 : 4) * mib, (limit - ready.held_bytes) / 128),
      .host_bytes = is_gpu(device) ? spare_bytes / 4 * 3 : 0,
      .folder = scratch_folder(),
      .first_call_bytes = std::min(2048 * mib, spare_bytes / 5)};
}

// Only the GPUs for data centres, of compute capability 6.0, 7.0, 8.0, 9.0 and 10.0, run float64
// at half of their rate in float32. Most others run it at a 64th.
Slowdowns slowdowns_on(const Provenance& device) {
  if (!is_gpu(device)) return {};
  const std::string capability = value_or(device, "compute_capability");
  if (contains(std::array{"6.0", "7.0", "8.0", "9.0", "10.0"}, capability)) return {16, 2};
  return {4, 64};
}

std::vector<std::string> precisions_for(const protocol::Descriptions& tensors) {
  const double epsilon = tolerance::epsilon(tensors);
  if (epsilon == tolerance::epsilon("float64")) return {"float64"};
  if (epsilon == tolerance::epsilon("float32")) return {"float64", "float32"};
  return {"float64", "float32", ""};
}

double widened_ns(double own_ns, const std::string& precision,
                  const std::vector<std::string>& precisions, const Slowdowns& slowdowns) {
  const std::string& own = precisions.back();
  if (precision == own) return own_ns;
  return own_ns * (own.empty() ? slowdowns.half_to_single : 1) *
         (precision == "float64" ? slowdowns.single_to_double : 1);
}

std::vector<Way> ways_for(const std::vector<std::string>& precisions, const WholeRun& whole,
                          const Slowdowns& slowdowns, Nanos patience) {
  using enum WholeRun::End;
  std::vector<Way> ways;
  for (const std::string& precision : precisions) {
    const bool is_own = precision == precisions.back();
    // Slices need less memory, and can be given up. But only the whole run can confirm them.
    const bool slices_first = whole.end == answered && !is_own;
    const bool is_quick = widened_ns(whole.elapsed_ns, precision, precisions, slowdowns) <=
                          static_cast<double>(patience.count());
    if (slices_first) ways.push_back({precision, true});
    if (whole.end != lacked_memory && (is_own || is_quick)) ways.push_back({precision, false});
    if (!slices_first) ways.push_back({precision, true});
  }
  return ways;
}

}  // namespace ksweep::limits
