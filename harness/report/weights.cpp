#include "harness/report/weights.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/core/call.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/report.h"

namespace ksweep {
namespace {

/// "addmm", or empty if the case has no operator.
std::string operator_of(const Case& point) {
  const std::string name = text_of(point, "op");
  return first_line(name.starts_with("aten::") ? base_name(name) : name, 60);
}

constexpr const char* no_module = "(no module)";

std::vector<std::pair<Division, std::string>> parts_of(const Case& point, bool is_recording) {
  std::vector<std::pair<Division, std::string>> parts{{Division::op, operator_of(point)}};
  if (!is_recording) return parts;  // A scenario's own `phase` or `module` means something else.
  if (const Value* const phase = find_value(point, "phase"))
    parts.emplace_back(Division::phase, to_text(*phase).empty() ? "(unknown)" : to_text(*phase));
  if (find_value(point, "module") == nullptr) return parts;
  const std::string own = text_of(point, "module").empty() ? no_module : text_of(point, "module");
  parts.emplace_back(Division::own_module, own);
  for (const std::string& name : joined(split(text_of(point, "within"), '/'), {own})) {
    if (!name.empty()) add_once(parts, {Division::module, name});
  }
  return parts;
}

std::string count_text(double calls) {
  return calls == std::round(calls) && calls < 1e18 ? with_commas(std::llround(calls))
                                                    : fmt::format("{:.4g}", calls);
}

/// Those that hold for a quarter or more of one part's time.
std::string doubts_in(const Total& total, Division division, const std::string& name) {
  const auto time_in = [&](const Divided& parts) {
    const auto found = parts.find(division);
    return found == parts.end() ? 0 : value_or(found->second, name, 0);
  };
  std::vector<std::string> doubts;
  for (const auto& [doubt, parts] : total.doubtful_parts_ns) {
    if (time_in(parts) > 0 && 4 * time_in(parts) >= time_in(total.parts_ns))
      doubts.push_back(doubt);
  }
  return join(doubts, ", ");
}

std::vector<std::string> describe(const Total& total) {
  const std::string which = total.axes.empty() ? "" : " for " + label(to_text(total.axes), 80);
  std::vector lines{
      fmt::format("Total{}: {}, for {} call{}.", which,
                  total.cases == total.untimed_cases ? "no time" : format_time(total.time_ns, 3),
                  count_text(total.calls - total.untimed_calls),
                  total.calls - total.untimed_calls == 1 ? "" : "s")};
  if (total.unreplaced > 0) {
    lines[0] +=
        fmt::format(" The total uses the first impl's time for the {} that this impl skips.",
                    counted(total.unreplaced, "case"));
  }
  if (total.uncalled > 0) {
    lines.push_back(fmt::format("  It leaves out {} with no calls, or no longer listed.",
                                counted(total.uncalled, "case")));
  }
  if (total.untimed_cases > 0) {
    lines.push_back(fmt::format(
        "  It lacks {} of {} ({}), with {} of the calls: {}.", with_commas(total.untimed_cases),
        counted(total.cases, "case"),
        share_text(static_cast<double>(total.untimed_cases) / static_cast<double>(total.cases)),
        share_text(total.untimed_calls / total.calls), to_text(total.untimed)));
  }
  const auto doubts = map_each(total.doubtful_ns, [&](const auto& entry) {
    return fmt::format("{} ({})", entry.first, share_text(entry.second / total.time_ns));
  });
  if (!doubts.empty())
    lines.push_back("  Parts of that time have doubts: " + join(doubts, ", ") + ".");
  return lines;
}

}  // namespace

double calls_of(const Case& point) { return parse_real(text_of(point, calls_column)).value_or(1); }

std::vector<std::string> hidden_columns(const Plan& plan) {
  if (plan.definition.kind() != Definition::Kind::recording) return {};
  const std::vector<Value> passes = plan.grid.draws().column("pass");
  std::vector<std::string> hidden{"args", "within", "kernel_share"};
  if (std::ranges::count(passes, Value{"fwd"}) == std::ssize(passes)) hidden.emplace_back("pass");
  const std::vector<Value> phases = plan.grid.draws().column("phase");
  if (std::ranges::count(phases, Value{"forward"}) == std::ssize(phases))
    hidden.emplace_back("phase");
  return hidden;
}

bool is_left_to_aten(const Record& record) { return has_finding(record.findings, "no function"); }

std::string share_text(double share) {
  if (!std::isfinite(share)) return "none";
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.995 && share < 1) return ">99%";
  return fmt::format("{:.{}f}%", 100 * share, share < 0.0995 ? 1 : 0);
}

Totals::Totals(const Results& results) : results_(&results) {
  for (const std::size_t index : results.grid().by_shape()) add(index);
}

void Totals::add(std::size_t index) {
  const Grid& grid = results_->grid();
  Record record = results_->at(index);
  const Case point = grid.expand(record.point);
  Total& total = totals_[grid.first_along({"case"}, index)];
  total.axes = without(grid.varying(record.point), {"case"});
  if (calls_of(point) == 0) {
    ++total.uncalled;
    return;
  }
  total.calls += calls_of(point);
  ++total.cases;
  const auto parts =
      parts_of(point, results_->header.plan.definition.kind() == Definition::Kind::recording);
  for (const auto& [division, name] : parts)
    calls_[division][name] += &total == &totals_.begin()->second ? calls_of(point) : 0;
  if (const std::size_t first = grid.representative(grid.first_along({"impl"}, index));
      record.outcome == Outcome::skipped && results_->at(first).outcome == Outcome::ok) {
    record = results_->at(first);
    ++total.unreplaced;
  }
  const double time = time_ns(record);
  if (std::isnan(time)) {
    ++total.untimed[record.outcome];
    ++total.untimed_cases;
    total.untimed_calls += calls_of(point);
    return;
  }
  total.time_ns += time;
  for (const auto& [division, name] : parts) total.parts_ns[division][name] += time;
  const Measurement& timing = *valid_timing(record);
  total.gpu_ns += timing.host_only ? 0 : time;
  total.host_ns += timing.host_ns * calls_of(point);
  total.kernel_share += parse_real(text_of(point, "kernel_share")).value_or(0);
  for (const std::string& doubt : doubts_of(record)) {
    total.doubtful_ns[doubt] += time;
    for (const auto& [division, name] : parts)
      total.doubtful_parts_ns[doubt][division][name] += time;
  }
}

double Totals::time_ns(const Record& record) const {
  return ksweep::time_ns(record) * calls_of(results_->grid().expand(record.point));
}

double Totals::share(const Record& record) const {
  const Grid& grid = results_->grid();
  const auto total =
      totals_.find(grid.first_along({"case"}, grid.index_of(record.point).value_or(0)));
  return total == totals_.end() ? not_a_number : time_ns(record) / total->second.time_ns;
}

std::vector<std::size_t> Totals::ranked() const {
  const Grid& grid = results_->grid();
  std::vector<std::string> others = grid.names();
  std::erase(others, "case");
  std::vector<std::size_t> order = grid.by_shape();
  std::map<std::size_t, double> times;  // The first that each listed case has.
  for (const std::size_t index : order) {
    const auto record = results_->records.find(index);
    if (record != results_->records.end() && valid_timing(record->second) != nullptr)
      times.emplace(grid.first_along(others, index), time_ns(record->second));
  }
  std::ranges::sort(order, {}, [&](std::size_t index) {
    const std::size_t first = grid.first_along(others, index);
    return std::tuple{-value_or(times, first, -1), first, index};
  });
  return order;
}

std::vector<std::string> Totals::caveats_of(const Total& total) const {
  const Plan& plan = results_->header.plan;
  std::vector<std::string> lines;
  if (plan.definition.kind() != Definition::Kind::recording) return lines;
  // The shares are sums of rounded numbers.
  if (contains(plan.grid.draws().columns, "kernel_share") && total.kernel_share < 1 - 1e-6) {
    lines.push_back(
        fmt::format("  It lacks {} of the trace's kernel time, which ran under no operator that is "
                    "replayed here.",
                    share_text(1 - total.kernel_share)));
  }
  if (const std::string unseen = describe_unseen(plan.definition.captured); !unseen.empty())
    lines.push_back(
        fmt::format("  It lacks the model's {}, which a capture cannot replay.", unseen));
  const auto between_ns = static_cast<double>(plan.definition.captured.between.count());
  const bool on_gpu = ran_on_gpu(results_->header);
  if (between_ns > 0 && !on_gpu) {
    lines.push_back(
        fmt::format("  It lacks the {} that the model took between its operators, as in Python, "
                    "when it was captured. With that time, the total is {}.",
                    format_time(between_ns, 2), format_time(total.time_ns + between_ns, 2)));
  }
  // Under --method graph the host only launches graphs, and under cupti it is slowed by the trace.
  if (!on_gpu || plan.settings.method != Method::blocked) return lines;
  lines.push_back(fmt::format("  The GPU works for {}, and the host takes {} to make the calls.",
                              format_time(total.gpu_ns, 3), format_time(total.host_ns, 3)));
  if (between_ns > 0)
    lines.back() += fmt::format(" The model took another {} between them when it was captured.",
                                format_time(between_ns, 2));
  if (total.host_ns + between_ns > total.gpu_ns) {
    lines.emplace_back(
        "  This model is launch-bound: the GPU waits for the host, so faster kernels save nothing. "
        "Fuse calls, or capture the model in a CUDA graph.");
  }
  return lines;
}

Table Totals::divided(Division division, const char* title) const {
  using enum Table::Align;
  Table table{.columns = {{title}, {division == Division::op ? "calls" : "operator calls", right}}};
  for (const auto& [first, total] : totals_) {
    const auto values = map_each(total.axes, [](const auto& axis) { return to_text(axis.second); });
    append(table.columns,
           {{values.empty() ? "total" : label(join(values, " "), 40), right}, {"share", right}});
  }
  const auto cells_of = [](const Total& total, Division division, const std::string& name) {
    const auto parts = total.parts_ns.find(division);
    const double time = parts == total.parts_ns.end() ? -1 : value_or(parts->second, name, -1);
    return time < 0
               ? std::vector<std::string>{division == Division::own_module ? "" : "no time", ""}
               : std::vector{format_time(time, 3), share_text(time / total.time_ns)};
  };
  const Total& first = totals_.begin()->second;
  const auto times = value_or(first.parts_ns, division);
  std::vector<std::string> names = keys_of(calls_.at(division));
  sort_by(names, [&](const std::string& name) { return -value_or(times, name, -1); });
  if (division == Division::module) append(table.columns, {{"own", right}, {"share", right}});
  table.columns.push_back({"doubts"});
  for (const std::string& name : names) {
    std::vector<std::string>& cells = table.rows.emplace_back().cells;
    cells = {first_line(name, 60), count_text(calls_.at(division).at(name))};
    for (const auto& [index, total] : totals_) append(cells, cells_of(total, division, name));
    if (division == Division::module) append(cells, cells_of(first, Division::own_module, name));
    cells.push_back(doubts_in(first, division, name));
  }
  return table;
}

std::vector<Table> Totals::origins() const {
  std::vector<Table> tables;
  if (calls_.contains(Division::module)) {
    tables.push_back(divided(Division::module, "module"));
    tables.back().footer = {
        "A class's time includes that of the modules inside it; own leaves those out."};
  }
  if (calls_.contains(Division::phase)) tables.push_back(divided(Division::phase, "phase"));
  return tables;
}

Table Totals::summary() const {
  Table table =
      value_or(calls_, Division::op).size() < 2 ? Table{} : divided(Division::op, "operator");
  for (const auto& [first, total] : totals_)
    append(table.footer, joined(describe(total), caveats_of(total)));
  return table;
}

}  // namespace ksweep
