#include "harness/report/trace_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>

#include "harness/core/json.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using profiling::Trace;

struct NameTotal {
  std::string name;
  bool is_copy = false;
  std::size_t count = 0;
  double time_ns = 0;
  Trace::Launch launch;
};

struct Summary {
  std::vector<NameTotal> totals;  ///< The longest first.
  std::size_t launches = 0;
  std::size_t copies = 0;
  double kernel_ns = 0;
  double idle_ns = 0;  ///< Between the first event and the last, with no lane busy.
  double copy_bytes = 0;
};

std::vector<Trace::Event> outermost_in_order(std::vector<Trace::Event> events) {
  std::ranges::sort(events, {}, [](const Trace::Event& event) {
    return std::pair{event.start_ns, -event.duration_ns};
  });
  std::map<std::int64_t, std::int64_t> busy_until;
  std::vector<Trace::Event> kept;
  for (Trace::Event& event : events) {
    if (event.kind == Trace::Kind::operation && event.start_ns < busy_until[event.lane]) continue;
    busy_until[event.lane] = event.start_ns + event.duration_ns;
    kept.push_back(std::move(event));
  }
  return kept;
}

enum class Grouping : std::uint8_t { by_name, by_name_and_launch };

Summary summarise(const Trace& trace, Grouping grouping) {
  Summary summary;
  std::map<std::pair<std::string, Trace::Launch>, NameTotal> totals;
  std::optional<std::int64_t> busy_until;
  for (const Trace::Event& event : outermost_in_order(trace.events)) {
    const bool is_copy = event.kind == Trace::Kind::copy;
    const Trace::Launch launch = grouping == Grouping::by_name ? Trace::Launch{} : event.launch;
    const NameTotal none{.name = event.name, .is_copy = is_copy, .launch = launch};
    NameTotal& total = totals.try_emplace({event.name, launch}, none).first->second;
    ++total.count;
    total.time_ns += static_cast<double>(event.duration_ns);
    ++(is_copy ? summary.copies : summary.launches);
    summary.kernel_ns += is_copy ? 0 : static_cast<double>(event.duration_ns);
    summary.copy_bytes += static_cast<double>(event.bytes);
    if (busy_until && event.start_ns > *busy_until)
      summary.idle_ns += static_cast<double>(event.start_ns - *busy_until);
    busy_until = std::max(busy_until.value_or(0), event.start_ns + event.duration_ns);
  }
  for (auto& entry : totals) summary.totals.push_back(std::move(entry.second));
  std::ranges::sort(summary.totals, std::greater{}, &NameTotal::time_ns);
  return summary;
}

/// "128", or "128x4" where a later extent is not 1.
std::string extents_text(const std::array<std::int64_t, 3>& extents) {
  const std::size_t count = extents[2] != 1 ? 3 : (extents[1] != 1 ? 2 : 1);
  return fmt::format("{}", fmt::join(std::span{extents}.first(count), "x"));
}

std::vector<std::string> launch_cells(const Trace::Launch& launch) {
  if (launch == Trace::Launch{}) return std::vector<std::string>(4);
  return {extents_text(launch.grid), extents_text(launch.block), std::to_string(launch.registers),
          format_bytes(launch.shared_bytes)};
}

std::string shortfall(const Trace& trace) {
  return fmt::format("trace {}: {}",
                     trace.status == Trace::Status::incomplete ? "incomplete" : "unavailable",
                     trace.reason);
}

}  // namespace

std::string top_kernel_figure(std::size_t rank) { return fmt::format("trace_top{}", rank + 1); }

void add_trace(Record& record, const Trace& trace) {
  if (trace.status != Trace::Status::complete) {
    record.findings.push_back(finding("no profile", shortfall(trace)));
    return;
  }
  const Summary summary = summarise(trace, Grouping::by_name);
  const std::array values{static_cast<double>(summary.launches), summary.kernel_ns / 1e6,
                          summary.idle_ns / 1e6, static_cast<double>(summary.copies),
                          summary.copy_bytes};
  for (std::size_t i = 0; i < values.size(); ++i)
    record.profile[trace_figures.at(i)] = values.at(i);
  for (const NameTotal& total : summary.totals) {
    if (total.is_copy || record.top_kernels.size() == top_kernel_count) continue;
    record.profile[top_kernel_figure(record.top_kernels.size()) + "_ms"] = total.time_ns / 1e6;
    record.top_kernels.push_back(total.name);
  }
}

Table make_trace_table(const Trace& trace) {
  using enum Table::Align;
  Table table{
      .columns = {
          {"time", right}, {"share", right}, {"calls", right}, {"each", right}, {"name", left}}};
  const Summary summary = summarise(trace, Grouping::by_name_and_launch);
  const bool has_kernels = contains(trace.events, Trace::Kind::kernel, &Trace::Event::kind);
  if (has_kernels) {
    table.columns.insert(
        table.columns.end() - 1,
        {{"grid", right}, {"block", right}, {"registers", right}, {"shared", right}});
  }
  double all_ns = 0;
  for (const NameTotal& total : summary.totals) all_ns += total.time_ns;
  for (const NameTotal& total : summary.totals) {
    table.rows.push_back({{format_time(total.time_ns, 3),
                           fmt::format("{:.1f}%", 100 * total.time_ns / std::max(all_ns, 1.0)),
                           with_commas(total.count),
                           format_time(total.time_ns / static_cast<double>(total.count), 3),
                           first_line(total.name, 160)}});
    std::vector<std::string>& cells = table.rows.back().cells;
    if (has_kernels)
      std::ranges::move(launch_cells(total.launch), std::inserter(cells, cells.end() - 1));
  }
  if (trace.status != Trace::Status::complete) {
    table.footer.push_back(shortfall(trace));
    return table;
  }
  const bool on_cpu = contains(trace.events, Trace::Kind::operation, &Trace::Event::kind);
  table.footer.push_back(fmt::format(
      "{} in {}, with {} of gaps.", counted(summary.launches, on_cpu ? "operator" : "kernel"),
      format_time(summary.kernel_ns, 3), format_time(summary.idle_ns, 3)));
  table.footer.emplace_back("This is one call under a profiler, which makes it slower.");
  return table;
}

std::string to_trace_events(const Trace& trace, const std::string& title) {
  constexpr std::array categories{"kernel", "copy", "operator"};
  const auto naming = [](const char* what, std::int64_t lane, const std::string& name) {
    return Json{{"ph", "M"}, {"name", what}, {"pid", 1}, {"tid", lane}, {"args", {{"name", name}}}};
  };
  Json events = Json::array({naming("process_name", 0, title)});
  const auto first = std::ranges::min_element(trace.events, {}, &Trace::Event::start_ns);
  std::set<std::int64_t> lanes;
  for (const Trace::Event& event : trace.events) {
    if (lanes.insert(event.lane).second) {
      events.push_back(
          naming("thread_name", event.lane,
                 fmt::format("{} {}", event.kind == Trace::Kind::operation ? "thread" : "stream",
                             event.lane)));
    }
    Json& entry = events.emplace_back(
        Json{{"ph", "X"},
             {"name", event.name},
             {"cat", categories.at(static_cast<std::size_t>(event.kind))},
             {"pid", 1},
             {"tid", event.lane},
             {"ts", static_cast<double>(event.start_ns - first->start_ns) / 1e3},
             {"dur", static_cast<double>(event.duration_ns) / 1e3}});
    if (event.kind == Trace::Kind::copy) entry["args"] = {{"bytes", event.bytes}};
    if (const Trace::Launch& launch = event.launch; event.kind == Trace::Kind::kernel) {
      entry["args"] = {{"grid", launch.grid},
                       {"block", launch.block},
                       {"registers per thread", launch.registers},
                       {"shared memory", launch.shared_bytes}};
    }
  }
  return dump({{"displayTimeUnit", "ns"}, {"traceEvents", events}}) + "\n";
}

}  // namespace ksweep
