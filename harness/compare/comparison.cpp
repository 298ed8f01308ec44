#include "harness/compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <regex>
#include "harness/compare/estimates.h"
#include "harness/compare/gains.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/report.h"
#include "harness/report/weights.h"

namespace ksweep::compare {
namespace {

bool is_timed(const Pair& pair) {
  return valid_timing(pair.before) != nullptr && valid_timing(pair.after) != nullptr;
}

bool methods_differ(const Pair& pair) {
  return is_timed(pair) && pair.before.timing->method != pair.after.timing->method;
}

std::string methods_text(const Pair& pair) {
  return fmt::format("timed by {} and by {}", pair.before.timing->method,
                     pair.after.timing->method);
}

void settle_untimed(Pair& pair) {
  const Outcome before = pair.before.outcome;
  const Outcome after = pair.after.outcome;
  if (after == Outcome::wrong) {
    pair.verdict = Verdict::failing;
  } else if (before == Outcome::pending || after == Outcome::pending ||
             (before == Outcome::ok && after == Outcome::skipped)) {
    pair.verdict = Verdict::missing;
  } else {
    pair.verdict = before == Outcome::ok || (is_fault(after) && after != before)
                       ? Verdict::failing
                       : Verdict::no_baseline;
  }
}

/// `estimates` has one for each pair. Those that are unlike only get their interval.
void settle(Comparison& comparison, const std::vector<Estimate>& estimates, double alpha) {
  alpha = corrected_alpha(estimates, alpha);
  for (std::size_t i = 0; i < estimates.size(); ++i) {
    Pair& pair = comparison.pairs[i];
    pair.ratio = interval(estimates[i], alpha);
    if (pair.verdict == Verdict::added) {
      if (is_fault(pair.after.outcome)) pair.verdict = Verdict::failing;
      continue;
    }
    if (pair.ratio.replicates == 1 && std::isnan(pair.ratio.low))
      pair.findings.push_back(finding("one replicate"));
    if (!is_timed(pair)) {
      settle_untimed(pair);
    } else {
      pair.verdict = pair.is_unlike ? Verdict::unjudged : judge(pair.ratio, comparison.effect);
    }
  }
}

void add_findings_of_run(Comparison& comparison, const Results& results) {
  for (const Finding& one : findings_of(results)) add_once(comparison.findings, one);
}

/// Arms that differ only along these must be given the very same tensors.
bool promises_inputs(const std::string& axis) {
  return contains(std::array{"env", "threads", "cache", "mkldnn", "cudnn", "tf32"}, axis);
}

std::string difference_of_inputs(const Pair& pair, bool by_value) {
  if (!pair.before.inputs || !pair.after.inputs) return "";
  if (pair.before.inputs->layout != pair.after.inputs->layout)
    return "their inputs differ in shape or layout";
  return by_value && pair.before.inputs->values != pair.after.inputs->values
             ? "their inputs differ in value"
             : "";
}

std::string describe_versions(const Header& header) {
  std::vector parts{describe_torch(header)};
  for (const auto& [key, name] :
       {std::pair{"cuda", "CUDA "}, {"driver", "driver "}, {"ksweep", "ksweep "}}) {
    if (header.provenance.contains(key)) parts.push_back(name + header.provenance.at(key));
  }
  // PyTorch imports these for itself, and they compute nothing.
  static const std::regex idle{
      "(cloudpickle|filelock|fsspec|jinja2|markupsafe|mpmath|networkx|packaging|setuptools|sympy|"
      "tqdm|typing.extensions) .*|unknown"};
  for (const std::string& package : split(fact(header.provenance, "packages"), ',')) {
    if (!std::regex_match(lower(package), idle)) parts.push_back(package);
  }
  if (header.provenance.contains("git_commit"))
    parts.push_back(
        "commit " + header.provenance.at("git_commit").substr(0, 12) +
        (fact(header.provenance, "git_dirty") == "true" ? " with uncommitted changes" : ""));
  return join(parts, ", ");
}

Comparison begin(const Results& results, const std::string& left_out, const Options& options) {
  Comparison comparison{
      .title =
          results.header.plan.scenario + describe_revision(results.header) + " " +
          describe_device(results.header.provenance) + describe_conditions(results.header) +
          (results.header.plan.settings.method == Method::cupti ? ", timed by cuda_cupti" : ""),
      .device = describe_device(results.header.provenance),
      .fuzzed = results.grid().draws().axis == "draw",
      .effect = options.effect,
      .versions = describe_versions(results.header),
      .hidden = hidden_columns(results.header.plan)};
  for (const auto& [axis, value] : without(results.grid().fixed(), {left_out}))
    comparison.title += fmt::format(", {}={}", axis, label(to_text(value), 60));
  comparison.axes = keys_of(without(results.grid().varying(results.grid().at(0)), {left_out}));
  return comparison;
}

std::string names_of_parameters(const Results& results) {
  return join(joined(results.grid().names(), results.grid().draws().columns), ",");
}

bool has_environments(const Results& results) {
  return results.header.plan.definition.environments.size() > 1;
}

std::string difference_of_inputs(const Pair& pair, const Results& before, const Results& after) {
  if (!have_same_arguments(before.header, after.header)) return "the runs' --args differ";
  if (before.header.plan.settings.seed != after.header.plan.settings.seed)
    return "the runs' --seed differs";
  if (fact(before.header.provenance, "checksums") != fact(after.header.provenance, "checksums"))
    return "";
  // Each kind of device has random numbers of its own.
  return difference_of_inputs(pair, ran_on_gpu(before.header) == ran_on_gpu(after.header));
}

void require_like_runs(Comparison& comparison, const Results& before, const Results& after,
                       bool force) {
  std::vector<std::string> found;
  for (const char* const key : {"device_name", "method"}) {
    const std::string was = fact(before.header.provenance, key);
    if (const std::string now = fact(after.header.provenance, key); was != now)
      found.push_back(fmt::format("{} was {}, now {}", key, was, now));
  }
  if (is_called_from_cpp(before.header) != is_called_from_cpp(after.header))
    found.emplace_back("only one run includes Python's cost of a call");
  if (const auto odd = std::ranges::find_if(comparison.pairs, methods_differ);
      odd != comparison.pairs.end()) {
    found.push_back(to_text(odd->point) + " was " + methods_text(*odd));
  }
  if (!found.empty() && !force)
    throw InputError("the runs are not alike: {}. Pass --force to compare them anyway",
                     join(found, "; "));
  if (before.header.plan.scenario != after.header.plan.scenario)
    found.emplace_back("the runs are of different scenarios");
  if (before.header.plan.definition.setup != after.header.plan.definition.setup)
    found.emplace_back("the runs differ in --setup");
  if (const auto change = difference_of_switches(before.header, after.header); !change.empty())
    found.push_back(change);
  for (const std::string& text : found) comparison.findings.push_back(finding("unlike runs", text));
  comparison.findings.push_back(finding(
      "not interleaved",
      "the runs were not interleaved, so a change in the machine counts as a change in the code"));
  add_findings_of_run(comparison, before);
  add_findings_of_run(comparison, after);
}

/// A case that only the old run has.
void add_missing(Comparison& comparison, const Results& before, std::size_t index,
                 const Grid& now) {
  Case point = before.grid().expand(before.grid().at(index));
  for (const Dimension& axis : now.dimensions()) {
    const Value* const value = find_value(point, axis.name);
    if (value == nullptr) {
      point.emplace_back(axis.name, "");
    } else if (*value != axis.values[0] && axis.name != "case" && axis.name != "env") {
      add_once(comparison.axes, axis.name);  // With one value in the new run, it had more.
    }
  }
  comparison.pairs.push_back({.point = std::move(point), .arm = "new", .before = before.at(index)});
}

/// Those off the axis's first value. An impl that lacks a parameter of the baseline's is set
/// against each value of it.
std::vector<std::size_t> cases_to_pair(const Grid& grid, const std::string& axis) {
  std::vector<std::size_t> cases = grid.by_shape();
  const std::size_t running = cases.size();
  for (std::size_t index = 0; grid.with_owned(axis).size() > 1 && index < grid.size(); ++index) {
    if (grid.representative(index) != index &&
        !grid.skip_reason(grid.at(grid.representative(index))) &&
        !grid.skip_reason(grid.at(grid.first_along({axis}, index))))
      cases.push_back(index);
  }
  if (cases.size() > running) std::ranges::sort(cases);
  return filter(cases, [&](std::size_t index) { return grid.first_along({axis}, index) != index; });
}

/// Why the two arms are not alike, if they are not.
void note_unlikeness(Pair& pair, const std::string& axis, const Options& options) {
  if (methods_differ(pair) && axis != "cache") {
    pair.findings.push_back(finding("unlike methods", methods_text(pair)));
    pair.is_unlike = !options.force;
  } else if (const auto text = difference_of_inputs(pair, promises_inputs(axis)); !text.empty()) {
    pair.findings.push_back(finding("unlike inputs", text));
    pair.is_unlike = !options.force && promises_inputs(axis);
  }
}

/// Whether the run would have gone on with this pair. That is certain if the pair is undecided even
/// without any correction for the other pairs, which depends on the command that timed it.
bool awaits_replicates(const Pair& pair, const Estimate& estimate, const Settings& settings) {
  const std::vector<std::int64_t> counts = decision_points(settings);
  const double alpha = family_alpha / static_cast<double>(counts.size());
  return pair.is_paired && pair.findings.empty() &&
         std::cmp_less(estimate.replicates, counts.back()) &&
         judge(interval(estimate, alpha), settings.effect) == Verdict::undecided;
}

/// Then the calls of a recording that neither side times, or that an impl leaves to ATen, have no
/// more to say.
void add_gains(Comparison& comparison, const Results& results) {
  if (!results.grid().draws().weighted) return;
  comparison.gains = find_gains(comparison);
  comparison.caveats = Totals{results}.caveats();
  if (results.header.plan.definition.kind() != Definition::Kind::recording) return;
  std::erase_if(comparison.pairs, [&](const Pair& pair) {
    return pair.after.outcome == Outcome::skipped &&
           (pair.before.outcome == Outcome::skipped ||
            results.header.plan.definition.adds_impl(pair.arm));
  });
  sort_by(comparison.pairs, [](const Pair& pair) {
    return -std::fmax(0, calls_of(pair.point) * time_ns(pair.before));
  });
}

}  // namespace

Verdict judge(const Ratio& ratio, double effect) {
  if (std::isnan(ratio.low)) return Verdict::unjudged;
  if (ratio.low > 1 && ratio.value >= 1 + effect) return Verdict::slower;
  if (ratio.high < 1 && ratio.value <= 1 / (1 + effect)) return Verdict::faster;
  return ratio.high < 1 + effect && ratio.low > 1 / (1 + effect) ? Verdict::same
                                                                 : Verdict::undecided;
}

Comparison over_axis(const Results& results, const std::string& axis, const Options& options) {
  const Grid& grid = results.grid();
  const Settings& settings = results.header.plan.settings;
  require_arms(grid, "--over", axis);
  Comparison comparison = begin(results, axis, options);
  comparison.baseline = to_text(grid.find(axis)->values[0]);
  for (const std::size_t place : cases_to_pair(grid, axis)) {
    const std::size_t index = grid.representative(place);
    const std::size_t first = grid.representative(grid.first_along({axis}, place));
    const Case point = grid.at(place);
    comparison.pairs.push_back({.point = without(grid.expand(point), {axis}),
                                .arm = to_text(*find_value(point, axis)),
                                .index = index,
                                .baseline_index = first,
                                .before = results.at(first),
                                .after = results.at(index)});
  }
  const bool interleaved = settings.compare == axis;
  std::vector<Estimate> estimates;
  for (Pair& pair : comparison.pairs) {
    Estimate& estimate = estimates.emplace_back();
    const Replicates before = timed_replicates(results, pair.baseline_index, options);
    pair.before_ns = median_times(before);
    if (!is_timed(pair)) continue;
    estimate = estimate_pair(pair, before, timed_replicates(results, pair.index, options),
                             interleaved ? Pairing::by_round : Pairing::by_replicate);
    note_unlikeness(pair, axis, options);
    if (interleaved && awaits_replicates(pair, estimate, settings))
      add_once(comparison.findings, finding("unfinished"));
  }
  // Each time that the run looked at its verdicts was a chance to stop on a false one.
  settle(comparison, estimates,
         family_alpha / static_cast<double>(interleaved ? decision_points(settings).size() : 1));
  if (axis != "case") add_gains(comparison, results);
  add_findings_of_run(comparison, results);
  if (!interleaved) {
    const std::string remedy =
        results.header.plan.definition.script
            ? ", since a script runs them in its own order"
            : fmt::format("; to interleave them, run with --compare {}", axis);
    comparison.findings.push_back(
        finding("not interleaved", "the arms were not interleaved" + remedy));
  }
  return comparison;
}

Comparison across_runs(const Results& before, const Results& after, const Options& options) {
  // Tonight's only environment need not have last night's name.
  const std::string left_out = has_environments(before) || has_environments(after) ? "" : "env";
  Comparison comparison = begin(after, left_out, options);
  comparison.baseline = "old";
  if (const std::string old = describe_versions(before.header); old != comparison.versions)
    comparison.versions = "old: " + old + "; new: " + comparison.versions;
  const std::map<std::size_t, std::size_t> baselines = match_cases(before, after, left_out);
  if (baselines.empty() && names_of_parameters(before) == names_of_parameters(after)) {
    throw InputError(
        "the runs have no case in common; give both the same values of {}, and the same --seed",
        names_of_parameters(after));
  }
  if (baselines.empty()) {
    throw InputError(
        "the runs have no case in common, with the axes and columns {} and {}; give both the same "
        "ones, and the same --seed",
        names_of_parameters(before), names_of_parameters(after));
  }
  std::vector<Estimate> estimates;
  for (const std::size_t index : after.grid().by_shape()) {
    Pair& pair =
        comparison.pairs.emplace_back(Pair{.point = after.grid().expand(after.grid().at(index)),
                                           .arm = "new",
                                           .index = index,
                                           .after = after.at(index)});
    Estimate& estimate = estimates.emplace_back();
    if (!baselines.contains(index)) {
      pair.verdict = Verdict::added;
      continue;
    }
    pair.before = before.at(baselines.at(index));
    const Replicates old = timed_replicates(before, baselines.at(index), options);
    pair.before_ns = median_times(old);
    if (!is_timed(pair)) continue;
    estimate = estimate_pair(pair, old, timed_replicates(after, index, options), Pairing::none);
    if (const std::string text = difference_of_inputs(pair, before, after); !text.empty()) {
      pair.findings.push_back(finding("unlike inputs", text));
      pair.is_unlike = !options.force;
    }
  }
  settle(comparison, estimates, family_alpha);
  const bool have_same_calls =
      baselines.size() == comparison.pairs.size() &&
      baselines.size() == before.grid().by_shape().size() &&
      std::ranges::all_of(comparison.pairs, [&](const Pair& pair) {
        return calls_of(pair.point) == calls_of(before.grid().expand(pair.before.point));
      });
  // Between runs, an impl's skipped cases are skipped on both sides, and are in neither sum.
  if (before.grid().draws().weighted) add_gains(comparison, after);
  for (Gain& gain : comparison.gains) {
    if (!have_same_calls)
      gain = {.arm = gain.arm,
              .axes = gain.axes,
              .baseline_ns = not_a_number,
              .why_no_ratio =
                  "the runs differ in their cases or calls; `ksweep show` gives the total of each"};
  }
  std::vector<bool> matched(before.grid().size());
  for (const auto& [index, baseline] : baselines) matched[baseline] = true;
  for (const std::size_t index : before.grid().by_shape()) {
    if (!matched[index]) add_missing(comparison, before, index, after.grid());
  }
  require_like_runs(comparison, before, after, options.force);
  return comparison;
}

}  // namespace ksweep::compare
