#include "harness/sweep/peaks.h"

#include <algorithm>

#include "harness/sampling/busy_time.h"

namespace ksweep {
namespace {

constexpr Nanos limit = std::chrono::seconds{20};

/// The axes of an `mm` that has the arithmetic of this case.
Case flops_key(const Record& record, const Case& parameters) {
  const bool tf32 = record.arithmetic == "tf32";
  return joined(only(parameters, {"env", "threads"}),
                {{"dtype", tf32 ? "float32" : record.arithmetic}, {"tf32", tf32}});
}
Case bytes_key(const Case& parameters) { return only(parameters, {"env", "threads"}); }

/// The shortest of a few calls; empty if the device cannot make them.
std::optional<double> best_time_ns(Worker& worker, Method method, Case point, Call call) {
  point.emplace_back("peak", true);  // So that a profiler's user can tell it from a case.
  std::optional<double> best;
  protocol::Prepare prepare{.point = std::move(point), .call = std::move(call)};
  if (std::holds_alternative<protocol::Prepared>(worker.prepare(prepare, limit).reply)) {
    // Several calls to a sample hide a GPU's launch.
    const protocol::Measure request{
        .warmup = 1, .iterations = worker.is_gpu() ? 4 : 1, .samples = 4, .method = method};
    protocol::Reply reply = worker.call(request, limit).reply;
    auto* const timings = std::get_if<protocol::Timings>(&reply);
    if (timings != nullptr && (!timings->trace || read_busy_times(request, *timings).empty())) {
      best = std::max(
          1.0, std::ranges::min(timings->elapsed_ns) / static_cast<double>(request.iterations));
    }
  }
  worker.release(limit);
  return best;
}

std::optional<double> measure_flops(Worker& worker, Method method, const Case& point) {
  const double per_product = text_of(point, "dtype").starts_with("complex") ? 8 : 2;
  std::optional<double> best;
  for (std::int64_t n = 128; n <= 8192; n *= 2) {
    const Datum matrix{TensorSpec{.sizes = {n, n}}};
    const auto time =
        best_time_ns(worker, method, point, {.name = "aten::mm", .arguments = {matrix, matrix}});
    if (!time) break;
    best = std::max(best.value_or(0), per_product * static_cast<double>(n * n * n) / *time * 1e9);
    if (*time > 4e6) break;
  }
  return best;
}

std::optional<double> measure_bytes(Worker& worker, Method method, const Case& point) {
  const std::int64_t bytes = std::int64_t{1} << (worker.is_gpu() ? 30 : 28);  // Past any cache.
  const Datum vector{TensorSpec{.sizes = {bytes / 4}, .fill = "full", .low = 1}};
  const auto time =
      best_time_ns(worker, method, point, {.name = "aten::sum", .arguments = {vector}});
  if (!time) return std::nullopt;
  return static_cast<double>(bytes) / *time * 1e9;
}

}  // namespace

void Peaks::observe(const Record& record, const Case& parameters) {
  if (record.peak_flops_per_s)
    flops_.emplace(flops_key(record, parameters), record.peak_flops_per_s);
  if (record.peak_bytes_per_s) bytes_.emplace(bytes_key(parameters), record.peak_bytes_per_s);
}

void Peaks::add_to(Record& record, const Case& parameters, Worker& worker, Method best) {
  const Method method = best == Method::cupti ? best : Method::events;
  const auto find = [&](auto& known, const Case& key, const auto& measure) {
    if (!known.contains(key)) known[key] = measure(worker, method, key);
    return known.at(key);
  };
  if (record.flops)
    record.peak_flops_per_s = find(flops_, flops_key(record, parameters), measure_flops);
  if (record.bytes) record.peak_bytes_per_s = find(bytes_, bytes_key(parameters), measure_bytes);
}

}  // namespace ksweep
