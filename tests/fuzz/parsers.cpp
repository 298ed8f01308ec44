// libFuzzer's entry to our parsers; $KSWEEP_FUZZ names one. Input may be refused, but any other
// exception, a hang or a sanitizer's report is a fault.

#include <algorithm>
#include <cstdlib>

#include "harness/cases/case_file.h"
#include "harness/cases/data_scenarios.h"
#include "harness/cases/jobs.h"
#include "harness/cases/scenario_rules.h"
#include "harness/cases/shards.h"
#include "harness/compare/files.h"
#include "harness/compare/speedups.h"
#include "harness/compare/tables.h"
#include "harness/core/errors.h"
#include "harness/core/json.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/export/exports.h"
#include "harness/expression/overloads.h"
#include "harness/expression/work.h"
#include "harness/journal/schema.h"
#include "harness/recordings/profiler_trace.h"
#include "harness/recordings/recording.h"
#include "harness/report/report.h"
#include "harness/report/trace_report.h"
#include "harness/report/weights.h"
#include "harness/tuning/tables.h"
#include "profiling/nsight/counters.h"

namespace {

using namespace ksweep;

/// With the ranges, units, expressions and fuzzers in it.
void spec(std::string_view text) {
  Spec spec = parse_spec(text, "spec");
  spec.case_file.clear();
  if (spec.draws) spec.draws = 2;
  const bool is_operator = spec.definition.kind() == Definition::Kind::operation;
  if (!is_operator && spec.definition.statements.empty()) return;  // The rest need a worker.
  const ScenarioInfo info = is_operator ? describe_operation(spec.definition, spec.fuzzer)
                                        : describe_statements(spec.definition);
  const Plan plan{
      .definition = spec.definition, .grid = make_grid(spec, info), .settings = spec.settings};
  if (plan.grid.size() > 300) return;
  for (const Cell& cell : take_shard(plan.grid, make_cells(plan), {0, 3})) {
    protocol::decode_request(protocol::encode(JobMaker{plan}.make(plan.grid.at(cell[0])).request));
  }
}

void cases(std::string_view text) {
  const std::vector<Axis> axes{
      size_axis("m", {1}), size_axis("k", {}), dtype_axis(), {.name = "scale"}};
  parse_case_file(text, "cases", complete_scenario({.name = "s", .axes = axes}));
}

/// As far as a worker's door, with schemas that reach the rules for indices and for counting work.
void replay(const CallList& list) {
  Spec spec{.definition = {.what = "m.ops"}};
  spec.recorded = to_cases(list, spec.axes);
  const Plan plan{.definition = spec.definition,
                  .grid = make_grid(spec, describe_recording(spec.definition))};
  for (std::size_t index = 0; index < std::min<std::size_t>(plan.grid.size(), 20); ++index) {
    const std::optional<Call> call = JobMaker{plan}.make(plan.grid.at(index)).request.call;
    if (!call) continue;
    const auto schemas =
        map_each(std::array{".a(Tensor self, int dim, Tensor index) -> Tensor",
                            ".b(Tensor self, Tensor?[] indices) -> Tensor",
                            ".c(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=[], "
                            "int[] padding=[]) -> Tensor",
                            ".d(Tensor query, Tensor key, Tensor value, *, str mode=\"a\", "
                            "ScalarType? dtype=None) -> Tensor"},
                 [&](const char* rest) { return "aten::" + base_name(call->name) + rest; });
    count_work(bind_overload(*call, {schemas}, {"cpu", "float32"}), "float32", "fwd_bwd");
  }
}

/// An .ops file or an operator log.
void calls(std::string_view text) { replay(parse_call_lines(text, "calls")); }

void trace(std::string_view text) {
  replay(parse_profiler_trace([&text](std::span<char> buffer) {
    const std::size_t count = text.copy(buffer.data(), buffer.size());
    text.remove_prefix(count);
    return count;
  }));
}

/// A journal's lines without their checksums, which no mutation would get past.
void journal(std::string_view text) {
  const std::vector<std::string> lines = split(trim(text), '\n');
  Results results{.header = decoding([&] { return decode_header(parse_json(lines[0])); })};
  if (results.grid().size() > 300) return;
  for (std::size_t i = 1; i < lines.size(); ++i) {
    Record record = decoding([&] { return decode_record(parse_json(lines[i])); });
    if (const auto index = results.grid().index_of(record.point)) {
      record.point = results.grid().at(*index);
      results.add(*index, record);
    }
  }
  results.merge();
  render_markdown(make_report(results, &results));
  if (results.header.plan.settings.tuning) tuning::make_tables(results);
  if (results.grid().draws().weighted) render_markdown(Totals{results}.summary());
  for (const auto encode : {to_pth, to_csv, to_json_text}) encode(results);
  const compare::Comparison comparison =
      compare::over_axis(results, results.header.plan.settings.compare, {});
  make_tables(comparison, {});
  to_junit(comparison, 0.03);
  if (!comparison.pairs.empty()) make_speedup_table(comparison);
}

/// From a worker, or from Nsight Compute.
void replies(std::string_view text) {
  profiling::parse_counters(std::string{text});
  if (protocol::decode_source(text)) return;
  const protocol::Reply reply = protocol::decode_reply(text);
  if (const auto* const trace = std::get_if<profiling::Trace>(&reply)) {
    make_trace_table(*trace);
    to_trace_events(*trace, "");
  } else if (const auto* const known = std::get_if<protocol::Overloads>(&reply)) {
    bind_overload({"aten::sum", {{TensorSpec{}}, {Value{1}}}}, *known, {});
  } else if (const auto* const catalog = std::get_if<protocol::Catalog>(&reply)) {
    for (const ScenarioInfo& info : catalog->scenarios) complete_scenario(info);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto parser =
      std::map<std::string, void (*)(std::string_view)>{{"spec", spec},       {"cases", cases},
                                                        {"calls", calls},     {"trace", trace},
                                                        {"journal", journal}, {"replies", replies}}
          .at(std::getenv("KSWEEP_FUZZ"));
  try {
    parser({reinterpret_cast<const char*>(data), size});
  } catch (const InputError&) {
    return 0;
  } catch (const FormatError&) {
    return 0;
  }
  return 0;
}
