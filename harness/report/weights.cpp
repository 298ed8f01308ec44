#include "harness/report/weights.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/core/call.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

/// "addmm", or empty if the case has no operator.
std::string operator_of(const Case& point) {
  const std::string name = text_of(point, "op");
  return first_line(name.starts_with("aten::") ? base_name(name) : name, 60);
}

std::string count_text(double calls) {
  return calls == std::round(calls) && calls < 1e18 ? with_commas(std::llround(calls))
                                                    : fmt::format("{:.4g}", calls);
}

std::vector<std::string> describe(const Total& total) {
  const std::string which = total.axes.empty() ? "" : " for " + label(to_text(total.axes), 80);
  std::vector lines{
      fmt::format("Total{}: {}, for {} call{}.", which,
                  total.cases == total.untimed_cases ? "no time" : format_time(total.time_ns, 3),
                  count_text(total.calls - total.untimed_calls),
                  total.calls - total.untimed_calls == 1 ? "" : "s")};
  if (total.unreplaced > 0) {
    lines[0] += fmt::format(" It has the first impl's time for the {} that this one skips.",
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
  if (std::ranges::count(passes, Value{"fwd"}) < std::ssize(passes)) return {"args"};
  return {"args", "pass"};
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
  if (&total == &totals_.begin()->second) operator_calls_[operator_of(point)] += calls_of(point);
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
  total.operator_ns[operator_of(point)] += time;
  for (const std::string& doubt : doubts_of(record)) total.doubtful_ns[doubt] += time;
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

Table Totals::summary() const {
  using enum Table::Align;
  Table table;
  for (const auto& [first, total] : totals_) append(table.footer, describe(total));
  if (operator_calls_.size() < 2) return table;
  table.columns = {{"operator"}, {"calls", right}};
  for (const auto& [first, total] : totals_) {
    const auto values = map_each(total.axes, [](const auto& axis) { return to_text(axis.second); });
    append(table.columns,
           {{values.empty() ? "total" : label(join(values, " "), 40), right}, {"share", right}});
  }
  std::vector<std::string> operators = keys_of(operator_calls_);
  const std::map<std::string, double>& times = totals_.begin()->second.operator_ns;
  sort_by(operators, [&](const std::string& op) { return -value_or(times, op, -1); });
  for (const std::string& op : operators) {
    std::vector<std::string>& cells = table.rows.emplace_back().cells;
    cells = {op, count_text(operator_calls_.at(op))};
    for (const auto& [first, total] : totals_) {
      const auto time = total.operator_ns.find(op);
      const bool is_timed = time != total.operator_ns.end();
      append(cells, {is_timed ? format_time(time->second, 3) : "no time",
                     is_timed ? share_text(time->second / total.time_ns) : ""});
    }
  }
  return table;
}

}  // namespace ksweep
