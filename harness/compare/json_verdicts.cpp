#include "harness/compare/files.h"

#include "harness/compare/speedups.h"
#include "harness/core/json.h"
#include "harness/core/ranges.h"

namespace ksweep::compare {
namespace {

Json encode_pair(const Pair& pair) {
  return {{"case", pair.point},
          {"arm", pair.arm},
          {"verdict", pair.verdict},
          {"speedup", 1 / pair.ratio.value},
          {"ratio", pair.ratio.value},
          {"low", pair.ratio.low},
          {"high", pair.ratio.high},
          {"replicates", pair.ratio.replicates},
          {"time_ms", time_ns(pair.after) / 1e6},
          {"baseline_time_ms", time_ns(pair.before) / 1e6},
          {"outcome", pair.after.outcome},
          {"baseline_outcome", pair.before.outcome},
          {"error", pair.after.error},
          {"doubts", doubts_of(pair)},
          {"note", note_of(pair)},
          {"findings", findings_of(pair)}};
}

Json encode_summary(const Summary& summary) {
  return {{"arm", summary.arm},      {"group", summary.group},   {"speedup", summary.speedup},
          {"timed", summary.timed},  {"shapes", summary.shapes}, {"error", summary.error},
          {"doubts", summary.doubts}};
}

Json encode_standing(const Standing& standing) {
  return {{"case", standing.point},
          {"fastest", standing.is_judged ? Json(standing.fastest) : Json()}};
}

Json encode_table(const Table& table) {
  return {{"columns", shown_titles(table)}, {"rows", shown_rows(table)}};
}

Json encode_gain(const Gain& gain) {
  return {{"arm", gain.arm},
          {"case", gain.axes},
          {"verdict", gain.verdict},
          {"speedup", 1 / gain.ratio.value},
          {"ratio", gain.ratio.value},
          {"low", gain.ratio.low},
          {"high", gain.ratio.high},
          {"replicates", gain.ratio.replicates},
          {"time_ms", gain.baseline_ns * gain.ratio.value / 1e6},
          {"baseline_time_ms", gain.baseline_ns / 1e6},
          {"replaced_share", gain.replaced_ns / gain.baseline_ns},
          {"untimed_share", gain.untimed_share},
          {"doubts", gain.doubts},
          {"note", gain.why_no_ratio}};
}

}  // namespace

std::string to_json_text(const Comparison& comparison, const std::vector<Table>& tables) {
  Json json{{"format", result_format},
            {"title", comparison.title},
            {"baseline", comparison.baseline},
            {"versions", comparison.versions},
            {"warnings", map_each(comparison.findings, &Finding::text)},
            {"findings", comparison.findings},
            {"means", map_each(summarise(comparison), encode_summary)},
            {"pairs", map_each(comparison.pairs, encode_pair)},
            {"shapes", map_each(standings_of(comparison), encode_standing)},
            {"tables", map_each(tables, encode_table)}};
  if (!comparison.gains.empty()) json["totals"] = map_each(comparison.gains, encode_gain);
  for (const char* const list : {"means", "pairs", "totals"}) {
    if (json.contains(list)) add_doubts(json[list], comparison.findings);
  }
  return dump(json) + "\n";
}

}  // namespace ksweep::compare
