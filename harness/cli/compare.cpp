#include <fmt/format.h>

#include <algorithm>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/compare/junit.h"
#include "harness/compare/tables.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

using compare::Comparison;
using compare::Pair;
using compare::Verdict;

std::string extension_of(const std::string& path) {
  return lower(std::filesystem::path{path}.extension().string());
}

Comparison make_comparison(const CompareOptions& options, std::optional<double> allowed) {
  const Results first = load_run(options.directories.at(0));
  const Settings& settings = first.header.plan.settings;
  compare::Options rules{
      .effect = options.effect ? parse_percent("--effect", *options.effect) : settings.effect,
      .force = options.force};
  rules.effect = std::min(rules.effect, allowed.value_or(rules.effect));
  if (options.directories.size() == 2) {
    if (!options.axis.empty())
      throw InputError("--over compares within one run; give one directory, or leave it out");
    return compare::across_runs(first, load_run(options.directories[1]), rules);
  }
  if (options.axis.empty() && settings.compare.empty()) {
    throw InputError("compare needs a second run, or --over with one of {}",
                     join(first.grid().names(), ", "));
  }
  return compare::over_axis(first, options.axis.empty() ? settings.compare : options.axis, rules);
}

int gate(const Comparison& comparison, double allowed) {
  const auto regressions = std::ranges::count_if(
      comparison.pairs, [&](const Pair& pair) { return is_regression(pair, allowed); });
  if (regressions > 0) {
    tell(fmt::format("The gate fails, with {} slower by {:g}% or more, newly failing or missing.",
                     counted(regressions, "case"), 100 * allowed));
    return 3;
  }
  if (const auto odd = std::ranges::find(comparison.pairs, Verdict::unjudged, &Pair::verdict);
      odd != comparison.pairs.end()) {
    throw InputError(odd->ratio.replicates < 2
                         ? "a gate cannot judge one replicate; run with --replicates 5"
                         : "a gate cannot judge cases where " + odd->note +
                               "; mend that, or pass --force");
  }
  if (std::ranges::all_of(comparison.pairs,
                          [](const Pair& pair) { return pair.verdict >= Verdict::no_baseline; })) {
    throw InputError("a gate cannot judge cases without a baseline; mend the baseline");
  }
  if (const auto open = std::ranges::count(comparison.pairs, Verdict::undecided, &Pair::verdict);
      open > 0) {
    tell(
        fmt::format("warning: the gate passes with {} undecided; more --replicates or a quieter "
                    "machine would decide more",
                    counted(open, "case")));
  }
  return 0;
}

}  // namespace

int compare_runs(const CompareOptions& options) {
  std::optional<double> allowed;
  if (options.fail_slower) allowed = parse_percent("--fail-slower", *options.fail_slower);
  for (const std::string& path : options.outputs) {
    if (extension_of(path) != ".md" && extension_of(path) != ".xml") {
      throw InputError("-o {}: {}", path,
                       unknown_name("extension", extension_of(path), {".md", ".xml"}));
    }
  }
  const Comparison comparison = make_comparison(options, allowed);
  const auto names = [](const std::string& list) {
    return list.empty() ? std::vector<std::string>{} : split(list, ',');
  };
  std::vector<Table> tables =
      make_tables(comparison, {names(options.rows), names(options.columns), options.all});
  for (const std::string& warning : comparison.warnings) tell("warning: " + warning);
  print(tables);

  // A reader of the pull request never sees stderr.
  for (const std::string& warning : comparison.warnings)
    tables.back().footer.push_back("Warning: " + warning + ".");

  for (const std::string& path : options.outputs) {
    replace_file(path, extension_of(path) == ".md"
                           ? join(map_each(tables, render_markdown), "\n")
                           : to_junit(comparison, allowed.value_or(comparison.effect)));
  }
  return allowed ? gate(comparison, *allowed) : 0;
}

}  // namespace ksweep::cli
