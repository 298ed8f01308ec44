#include "harness/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "harness/cases/jobs.h"
#include "harness/core/columns.h"
#include "harness/core/ranges.h"
#include "harness/core/switches.h"
#include "harness/core/text.h"
#include "harness/report/weights.h"
#include "profiling/nsight/counters.h"

namespace ksweep {
namespace {

using enum Table::Align;

constexpr std::size_t longest_cell = 100;

std::string spread_text(const Measurement& timing) {
  const double percent = 100 * timing.spread_ns / timing.median_ns;
  if (!std::isfinite(percent)) return "unknown";
  return percent < 0.1 ? "<0.1%" : fmt::format("{:.{}f}%", percent, percent < 10 ? 1 : 0);
}

std::string note(const Record& record, const Grid& grid) {
  // The sizes alone, since a case is only ever inferred from its own series.
  if (record.inferred_from)
    return "inferred from " + to_text(only(*record.inferred_from, grid.monotone_axes()));
  std::vector<std::string> parts;
  for (const Finding& one : findings_of(record)) {
    // A doubt of a time says nothing about a case that has none.
    if (one.text.empty() || (one.severity == Severity::doubt && valid_timing(record) == nullptr))
      continue;
    const bool has_stage = one.severity == Severity::failure && !record.stage.empty();
    parts.push_back((has_stage ? record.stage + ": " : "") +
                    first_line(brief(one), 3 * longest_cell));
  }
  return join(parts, ", ");
}

Table::Tone tone(const Record& record) {
  if (is_fault(record.outcome)) return Table::Tone::fault;
  if (record.inferred_from || record.outcome == Outcome::skipped) return Table::Tone::quiet;
  return record.outcome == Outcome::ok ? Table::Tone::plain : Table::Tone::warning;
}

/// A column of the table, and how to fill it from a record and its expanded case.
struct Field {
  Table::Column column;
  std::function<std::string(const Record&, const Case&)> text;
};

/// Shapes come first, so that the rows that one would compare stand together.
std::vector<Field> case_fields(const Plan& plan) {
  const Grid& grid = plan.grid;
  const std::vector<std::string> hidden = hidden_columns(plan);
  std::vector<Field> fields;
  const auto add = [&fields, &grid](const std::string& name, const Value& example) {
    fields.push_back({{name, std::holds_alternative<std::string>(example) ? left : right},
                      [name, &grid](const Record&, const Case& point) {
                        if (contains(grid.foreign_axes(point), name)) return std::string{};
                        return label(to_text(*find_value(point, name)), longest_cell);
                      }});
  };
  for (const bool shapes : {true, false}) {
    for (const Dimension& axis : grid.dimensions()) {
      if (grid.is_shape(axis) == shapes && axis.values.size() > 1) add(axis.name, axis.values[0]);
    }
    const Draws& draws = grid.draws();
    for (std::size_t i = 0; shapes && i < draws.columns.size(); ++i) {
      if (!contains(hidden, draws.columns[i])) add(draws.columns[i], draws.rows.at(0).at(i));
    }
  }
  return fields;
}

Field timing_field(const std::string& title, std::string (*text)(const Measurement&)) {
  return {{title, right}, [text](const Record& record, const Case&) {
            const Measurement* const timing = valid_timing(record);
            return timing == nullptr ? "" : text(*timing);
          }};
}

/// The table's form of a column of the exports.
Field number_field(const std::string& title, const Column& column, std::string (*text)(double)) {
  return {{title, right}, [column, text](const Record& record, const Case&) {
            const auto number = column.read(record).get<double>();
            return std::isnan(number) ? "" : text(number);
          }};
}

/// A rate is known to no more digits than its time.
Field rate_field(const std::string& title, std::optional<double> Record::* count) {
  return {{title, right}, [count](const Record& record, const Case&) {
            const double rate = per_second(record.*count, record);
            if (!std::isfinite(rate)) return std::string{};
            return format_rate(rate, std::min(3, justified_digits(*valid_timing(record))));
          }};
}

const Column& column_named(std::string_view name) {
  return *std::ranges::find(result_columns(), name, &Column::name);
}

std::vector<Field> profile_fields(const Settings& settings) {
  const auto field = [](const std::string& title, const std::string& name,
                        std::string (*text)(double)) {
    return number_field(title, number_column(name, &Record::profile), text);
  };
  std::vector<Field> fields{
      field("launches", "trace_launches", [](double count) { return fmt::format("{}", count); }),
      {{"top kernel", left},
       [](const Record& record, const Case&) {
         return record.top_kernels.empty() ? "" : first_line(record.top_kernels[0], 40);
       }},
      field("DRAM", "ncu_dram_bytes",
            [](double bytes) { return format_bytes(std::llround(bytes)); }),
      field("occupancy", "ncu_occupancy", share_text)};
  for (const std::string& name : settings.counter) {
    const std::string figure = profiling::figure_of(name);
    fields.push_back(field(figure, figure, [](double value) {
      return value == std::round(value) ? fmt::format("{:.0f}", value)
                                        : fmt::format("{:.4g}", value);
    }));
  }
  return fields;
}

std::vector<std::string> methods_in(const Results& results) {
  std::set<std::string> methods;
  for (const auto& [index, record] : results.records) {
    if (const Measurement* const timing = valid_timing(record)) methods.insert(timing->method);
  }
  return {methods.begin(), methods.end()};
}

std::vector<Field> result_fields(const Results& results) {
  std::vector<Field> fields{
      {{"outcome", left},
       [](const Record& record, const Case&) { return to_text(record.outcome); }},
      timing_field("time",
                   [](const Measurement& timing) {
                     return format_time(timing.median_ns, justified_digits(timing));
                   }),
      {{"mean", right},
       [](const Record& record, const Case&) {
         return has_stalls(record) ? format_time(valid_timing(record)->mean_ns, 2) : "";
       }},
      timing_field("spread", spread_text),
      timing_field("host",
                   [](const Measurement& timing) {
                     return timing.method.starts_with("cuda") ? format_time(timing.host_ns, 2) : "";
                   }),
      timing_field("samples",
                   [](const Measurement& timing) { return std::to_string(timing.count); }),
      timing_field("replicates",
                   [](const Measurement& timing) {
                     return timing.replicates > 1 ? std::to_string(timing.replicates) : "";
                   }),
      rate_field("FLOP/s", &Record::flops),
      number_field("of peak", column_named("flops_share"), share_text),
      rate_field("bytes/s", &Record::bytes),
      number_field("of peak", column_named("bytes_share"), share_text),
      timing_field("peak memory",
                   [](const Measurement& timing) {
                     return timing.peak_bytes ? format_bytes(*timing.peak_bytes) : "";
                   }),
      number_field("error", column_named("error"),
                   [](double error) { return fmt::format("{:.1e}", error); })};
  for (const std::string& name : results.metric_names()) {
    fields.push_back(number_field(first_line(name, longest_cell),
                                  number_column(name, &Record::metrics),
                                  [](double value) { return fmt::format("{:.4g}", value); }));
  }
  append(fields, profile_fields(results.header.plan.settings));
  if (methods_in(results).size() > 1) {
    fields.push_back(
        timing_field("method", [](const Measurement& timing) { return timing.method; }));
    fields.back().column.align = left;
  }
  fields.push_back({{"note", left}, [&results](const Record& record, const Case&) {
                      return note(record, results.grid());
                    }});
  return fields;
}

std::vector<Field> weight_fields(const Totals& totals) {
  const auto if_timed = [](const auto& text) {
    return [text](const Record& record, const Case&) {
      return valid_timing(record) == nullptr ? "" : text(record);
    };
  };
  return {{{"total", right}, if_timed([&totals](const Record& record) {
             return format_time(totals.time_ns(record),
                                std::min(3, justified_digits(*valid_timing(record))));
           })},
          {{"share", right},
           if_timed([&totals](const Record& record) { return share_text(totals.share(record)); })}};
}

/// ", warm caches". Empty on the CPU, and for a script, whose timers each decide that.
std::string describe_caches(const Header& header) {
  if (!ran_on_gpu(header) || header.plan.definition.script) return "";
  const Grid& grid = header.plan.grid;
  std::vector<Value> states = grid.draws().column("cache");
  if (const Dimension* const axis = grid.find("cache")) states = axis->values;
  if (keeps_models_caches(header.plan)) return ", caches as in the model";
  if (states.empty()) states = {"warm"};
  const std::vector<std::string> named =
      filter(std::vector<std::string>{"warm", "cold", "rotated"},
             [&](const std::string& state) { return contains(states, Value{state}); });
  return fmt::format(", {} caches", join(named, " and "));
}

std::vector<std::string> heading(const Results& results) {
  const Header& header = results.header;
  const auto fixed = map_each(results.grid().fixed(), [](const auto& axis) {
    return axis.first + "=" + label(to_text(axis.second), longest_cell);
  });
  std::vector lines{describe_run(header)};
  if (const auto methods = methods_in(results); methods.size() == 1)
    lines[0] += ", timed by " + methods[0];
  lines[0] += describe_conditions(header);
  if (!fixed.empty()) lines.push_back(join(fixed, " "));
  return lines;
}

/// What the doubt means, and what may cure it.
std::string explain(const std::string& doubt, const Settings& settings) {
  const FindingKind* const kind = kind_of(doubt);
  if (kind == nullptr) return doubt + ".";
  std::string remedy{kind->remedy};
  if (doubt == "unsteady") {
    remedy = settings.samples ? "Try more --samples" : "Try a larger --budget";
    if (settings.replicates > 1)
      remedy += fmt::format(", with --replicates {}", settings.replicates);
  }
  return fmt::format("{}: {}.{}", doubt, kind->meaning, remedy.empty() ? "" : " " + remedy + ".");
}

std::vector<std::string> footer(const Results& results) {
  std::map<std::string, std::size_t> doubts;
  std::size_t inferred = 0;
  std::size_t timed = 0;
  std::size_t brief = 0;
  for (const auto& [index, record] : results.records) {
    inferred += record.inferred_from ? 1 : 0;
    const Measurement* const timing = valid_timing(record);
    if (timing == nullptr) continue;
    ++timed;
    brief += timing->steady && !timing->settled ? 1 : 0;
    for (const std::string& doubt : doubts_of(record))
      doubts[doubt] += doubt == "unsteady" && timing->contended ? 0 : 1;  // No budget would help.
  }
  const OutcomeCounts counts = results.counts();
  std::size_t cases = 0;
  for (const auto& [outcome, count] : counts) cases += count;
  std::vector lines{counted(cases, "case") + ": " + to_text(counts)};
  const auto add = [&lines](std::size_t cases, const std::string& text) {
    if (cases > 0) lines.push_back(with_commas(cases) + " " + text);
  };
  add(inferred, "inferred from a smaller case, and not run.");
  for (const auto& [doubt, cases] : doubts)
    add(cases, explain(doubt, results.header.plan.settings));
  add(brief, "steady, but sampled for under 200 ms, which can miss a slow warm-up.");
  append(lines, map_each(findings_of(results), sentence));
  if (timed > 0) lines.emplace_back("time is the median call; spread is the interquartile range.");
  return lines;
}

}  // namespace

int justified_digits(const Measurement& timing) {
  if (std::isnan(timing.spread_ns) || timing.median_ns <= 0) return 2;
  // A handful of samples can agree by luck.
  const double most = timing.count < 10 ? 3 : 4;
  // The last digit is the one in which half of the spread begins.
  const double digits =
      std::floor(std::log10(timing.median_ns)) - std::floor(std::log10(timing.spread_ns / 2)) + 1;
  return static_cast<int>(std::clamp(digits, 2.0, most));
}

std::string time_or_outcome(const Record& record) {
  const Measurement* const timing = valid_timing(record);
  return timing == nullptr ? to_text(record.outcome)
                           : format_time(timing->median_ns, justified_digits(*timing));
}

std::string factor_text(double factor) {
  // Two digits, and three just above 1, where two could not show 2%.
  const int decimals = factor >= 1 && factor < 1.995
                           ? 2
                           : 1 - static_cast<int>(std::floor(std::log10(factor * 1.005)));
  return fmt::format("{:.{}f}x", factor,
                     factor < 1 && factor > 0.99 ? 2 : std::clamp(decimals, 0, 12));
}

std::string describe_torch(const Header& header) {
  const auto versions = map_each(header.environments, [](const auto& entry) {
    return fmt::format("{} ({})", fact(entry.second, "torch"), first_line(entry.first, 40));
  });
  // It is said only where the command alone does not tell.
  const bool in_python =
      !header.plan.definition.needs_python() && fact(header.provenance, "called_from") == "Python";
  return "PyTorch " +
         (versions.size() > 1 && !header.plan.definition.against
              ? join(versions, ", ")
              : fact(header.provenance, "torch")) +
         (in_python ? ", called from Python" : "");
}

std::string describe_run(const Header& header) {
  return fmt::format("{}{} {}, {}", header.plan.scenario, describe_revision(header),
                     describe_device(header.provenance), describe_torch(header));
}

std::string describe_revision(const Header& header) {
  const std::optional<Revision>& revision = header.plan.definition.against;
  if (!revision) return "";
  return fmt::format(" against {} ({:.12})", label(revision->given, 40), revision->commit);
}

std::string sentence(const Finding& finding) {
  std::string text = finding.text + ".";
  text[0] = static_cast<char>(std::toupper(text[0]));
  return text;
}

std::string describe_device(const Provenance& provenance) {
  const std::string device = fact(provenance, "device");
  const std::string name = fact(provenance, "device_name");
  return device == "cpu" ? fmt::format("on the CPU ({})", name)
                         : fmt::format("on {} ({})", name, device);
}

bool ran_on_gpu(const Header& header) {
  return fact(header.provenance, "device").starts_with("cuda");
}

std::string describe_switches(const Header& header) {
  const Grid& grid = header.plan.grid;
  const Switches& switches = header.provenance;
  if (grid.find("tf32") == nullptr && !contains(grid.draws().columns, "tf32"))
    return describe_switches(switches, ran_on_gpu(header));
  return join(describe_algorithms(switches), ", ");
}

std::string describe_conditions(const Header& header) {
  const std::string switches = describe_switches(header);
  return describe_caches(header) + (switches.empty() ? "" : ", " + switches);
}

std::string difference_of_switches(const Header& before, const Header& after) {
  const auto describe = [](const Header& header, const Header& other) {
    // Only the cases that have the other run's setting of TF32 are compared with it.
    const bool has_axis =
        header.plan.grid.find("tf32") != nullptr || other.plan.grid.find("tf32") != nullptr;
    const std::string text =
        has_axis ? join(describe_algorithms(header.provenance), ", ") : describe_switches(header);
    return text.empty() ? "PyTorch's defaults" : text;
  };
  const std::string was = describe(before, after);
  const std::string now = describe(after, before);
  if (was == now || ran_on_gpu(before) != ran_on_gpu(after)) return "";
  return fmt::format("the old run had {}, and the new one has {}", was, now);
}

Table make_report(const Results& results, const Results* earlier) {
  const Grid& grid = results.grid();
  Table table{.heading = heading(results), .footer = footer(results)};
  std::vector<Field> fields = case_fields(results.header.plan);
  const auto totals = grid.draws().weighted ? std::optional<Totals>{results} : std::nullopt;
  if (totals) append(fields, weight_fields(*totals));
  for (Field& field : result_fields(results)) {
    // In a large run, the cells of columns that never show would be most of the memory.
    const auto is_filled = [&field](const auto& entry) {
      return !field.text(entry.second, {}).empty();
    };
    if (std::ranges::any_of(results.records, is_filled)) fields.push_back(std::move(field));
  }
  for (const Field& field : fields) table.columns.push_back(field.column);
  std::vector<std::size_t> shown = totals ? totals->ranked() : grid.by_shape();
  std::erase_if(shown, [&](std::size_t index) {
    return !results.records.contains(index) || is_left_to_aten(results.records.at(index));
  });
  for (const std::size_t index : shown) {
    const Record& record = results.records.at(index);
    const Case point = grid.expand(record.point);
    Table::Row& row = table.rows.emplace_back(Table::Row{.tone = tone(record)});
    row.cells.reserve(fields.size());
    for (const Field& field : fields) row.cells.push_back(field.text(record, point));
  }
  if (earlier != nullptr) add_changes(table, shown, results, *earlier);
  return table;
}

}  // namespace ksweep
