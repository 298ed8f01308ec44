#include "harness/nsight/metric_list.h"

#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/process/programs.h"
#include "profiling/nsight/counters.h"
#include "profiling/nsight/metrics.h"

namespace ksweep {

using profiling::base_of;
using profiling::collection_of;
using profiling::hardware_collection;

MetricList::MetricList(fs::path ncu, fs::path scratch, const std::vector<std::string>& metrics)
    : ncu_(std::move(ncu)), scratch_(std::move(scratch)) {
  const std::string always_there = base_of(profiling::duration_metric);
  Names bases{always_there};
  std::set<std::string_view> others;
  for (const std::string& metric : metrics) {
    const std::string_view collection = collection_of(metric);
    if (collection == hardware_collection) {
      bases.insert(base_of(metric));
    } else if (!collection.empty()) {
      others.insert(collection);
    }
  }
  // Only the suffixes of these, since all the names of a chip fill 100 MB.
  Names names = query({"--query-metrics", "--query-metrics-mode", "suffix", "--metrics",
                       join({bases.begin(), bases.end()}, ",")});
  if (contains(names, always_there, base_of)) collections_[hardware_collection] = std::move(names);
  for (const std::string_view collection : others) {
    names = query({"--query-metrics", "--query-metrics-collection", std::string{collection}});
    if (contains(names, collection, collection_of)) collections_[collection] = std::move(names);
  }
}

bool MetricList::lacks(const std::string& metric) const {
  const auto listed = collections_.find(collection_of(metric));
  return listed != collections_.end() && !listed->second.contains(metric) &&
         !listed->second.contains(base_of(metric));
}

void MetricList::require(const std::string& metric) const {
  if (!lacks(metric)) return;
  const std::string base = base_of(metric);
  const std::string_view collection = collection_of(metric);
  std::vector<std::string> known{collections_.at(collection).begin(),
                                 collections_.at(collection).end()};
  std::string listing = "--query-metrics-collection " + std::string{collection};
  if (collection == hardware_collection) {
    std::erase_if(known, [&](const std::string& name) { return base_of(name) != base; });
    listing = "--query-metrics-mode suffix --metrics " + base;
  }
  if (known.empty()) {
    listing = "--query-metrics";
    for (const std::string& name : query({listing}))
      known.push_back(base_of(name) + metric.substr(base.size()));
  }
  const std::string nearest = nearest_name(metric, known);
  throw InputError("--counter '" + metric + "' is not a metric of this GPU; " +
                   (nearest.empty() ? "" : "did you mean '" + nearest + "'? ") + "`ncu " + listing +
                   "` lists the names");
}

MetricList::Names MetricList::query(const std::vector<std::string>& flags) const {
  // A query ignores --log-file, and run_program keeps only the end of an output.
  Command command{"/bin/sh", "-c", R"(exec "$@" >"$0")", scratch_, ncu_};
  append(command, flags);
  const Finished run = run_program(command, {.limit = std::chrono::minutes{1}});
  const std::string table = try_read_file(scratch_).value_or("");
  std::error_code gone;
  fs::remove(scratch_, gone);
  return run.status == 0 ? profiling::parse_listing(table) : Names{};
}

}  // namespace ksweep
