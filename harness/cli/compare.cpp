#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/compare/files.h"
#include "harness/compare/gains.h"
#include "harness/compare/gate.h"
#include "harness/compare/speedups.h"
#include "harness/compare/tables.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/versions.h"

namespace ksweep::cli {
namespace {

using compare::Comparison;

Results load_untuned(const std::filesystem::path& directory) {
  Results results = load_run(directory);
  if (!results.header.plan.settings.tuning) return results;
  throw InputError(
      "{0} is a tuning, which times most candidates too briefly to compare them; `ksweep show {0}` "
      "has its winners",
      directory.string());
}

Comparison make_comparison(const CompareOptions& options, std::optional<double> allowed) {
  const Results first = load_untuned(options.directories.at(0));
  const Settings& settings = first.header.plan.settings;
  compare::Options rules{
      .effect = options.effect ? parse_percent("--effect", *options.effect) : settings.effect,
      .force = options.force};
  rules.effect = std::min(rules.effect, allowed.value_or(rules.effect));
  if (options.directories.size() == 2) {
    if (!options.axis.empty())
      throw InputError("--over compares within one run; give one directory, or leave it out");
    return compare::across_runs(first, load_untuned(options.directories[1]), rules);
  }
  std::string axis = options.axis.empty() ? settings.compare : options.axis;
  for (const std::string& name : arm_axes(first.header.plan)) {
    if (axis.empty() && first.grid().find(name)->values.size() > 1) axis = name;
  }
  const bool wants_arms =
      !options.axis.empty() || !settings.compare.empty() || (options.speedup && !axis.empty());
  const auto earlier = previous_version(options.directories[0]);
  // If an operator's first --impl moved the run to Python, the earlier version is not comparable.
  if (earlier && !wants_arms &&
      (axis.empty() ||
       is_called_from_cpp(load_header(*earlier)) == is_called_from_cpp(first.header))) {
    tell(fmt::format("old is {}, and new is {}", earlier->string(), options.directories[0]));
    return compare::across_runs(load_untuned(*earlier), first, rules);
  }
  if (axis.empty()) {
    throw InputError("compare needs a second run, or --over with one of {}",
                     join(first.grid().names(), ", "));
  }
  Comparison comparison = compare::over_axis(first, axis, rules);
  if (const auto edit = find_edit_since_race(first)) comparison.findings.push_back(*edit);
  return comparison;
}

std::vector<Table> tables_of(const Comparison& comparison, const CompareOptions& options) {
  if (comparison.pairs.empty() && !comparison.gains.empty())
    throw InputError(describe(comparison.gains[0], comparison.baseline).at(0));
  if (comparison.pairs.empty())
    throw InputError("every case but the baseline's is skipped; choose another axis with --over");
  if (options.speedup) return {make_speedup_table(comparison)};
  const auto names = [](const std::string& list) {
    return list.empty() ? std::vector<std::string>{} : split(list, ',');
  };
  return make_tables(comparison, {names(options.rows), names(options.columns), options.all});
}

std::string sentence_of(const compare::Ruling& ruling, double allowed) {
  using enum compare::Ruling::Result;
  const auto& [result, reason] = ruling;
  if (result == cannot_judge) return "The gate cannot judge this: " + reason + ".";
  if (result == fails) return "The gate fails, with " + reason + ".";
  return fmt::format("The gate passes, since no case is shown to be slower by {:g}% or more.{}",
                     100 * allowed, reason.empty() ? "" : " It leaves " + reason + ".");
}

int gate(const compare::Ruling& ruling, double allowed) {
  using enum compare::Ruling::Result;
  const auto& [result, reason] = ruling;
  if (result == cannot_judge) throw InputError("the gate cannot judge this: " + reason);
  if (result == fails) tell(sentence_of(ruling, allowed));
  if (result == passes && !reason.empty()) tell("warning: the gate passes with " + reason);
  return static_cast<int>(result);
}

}  // namespace

int compare_runs(const CompareOptions& options) {
  std::optional<double> allowed;
  if (options.fail_slower) allowed = parse_percent("--fail-slower", *options.fail_slower);
  for (const std::string& path : options.outputs)
    require_known("extension", extension_of(path), {".md", ".json", ".xml"}, "-o " + path + ": ");
  if (options.speedup && !(options.rows + options.columns).empty())
    throw InputError("--speedup has a row for each shape; leave out --rows and --columns");
  const Comparison comparison = make_comparison(options, allowed);
  std::vector<Table> tables = tables_of(comparison, options);
  warn_of(comparison.findings);
  print(tables);

  // A reader of the pull request never sees stderr.
  const compare::Ruling ruling =
      allowed ? compare::rule_on(comparison, *allowed) : compare::Ruling{};
  if (allowed) tables.front().heading.push_back(sentence_of(ruling, *allowed));
  for (const Finding& one : comparison.findings)
    tables.front().heading.push_back("Warning: " + one.text + ".");

  for (const std::string& path : options.outputs) {
    const std::string extension = extension_of(path);
    if (extension == ".md") replace_file(path, render_markdown(tables));
    if (extension == ".json") replace_file(path, to_json_text(comparison, tables));
    if (extension == ".xml")
      replace_file(path, to_junit(comparison, allowed.value_or(comparison.effect)));
  }
  return allowed ? gate(ruling, *allowed) : 0;
}

}  // namespace ksweep::cli
