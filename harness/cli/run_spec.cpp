#include "harness/cli/run_spec.h"

#include "harness/cases/jobs.h"
#include "harness/cases/scenario_rules.h"
#include "harness/cli/planning_watch.h"
#include "harness/cli/script_spec.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/retiming.h"
#include "harness/loading/impls.h"
#include "harness/loading/revision.h"
#include "harness/process/interrupts.h"
#include "harness/process/programs.h"
#include "harness/recordings/recording.h"

namespace ksweep::cli {
namespace {

/// A program, a name on PATH, or the prefix of a venv or a conda environment.
fs::path find_interpreter(const std::string& given) {
  // Links stay unresolved: a venv's Python is one, and finds its packages by its own path.
  for (const fs::path& name :
       {fs::path{given} / "bin/python", fs::path{given}, "." / fs::path{given}}) {
    if (const auto found = find_program(name)) return *found;
  }
  throw InputError(
      "--env: '{}' is not a Python interpreter; give an interpreter or its environment's directory",
      given);
}

void add_environment(Definition& definition, const std::string& flag) {
  const std::size_t equals = flag.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw InputError("--env '{}' must be NAME=PYTHON, such as nightly=.venv/bin/python", flag);
  }
  const std::string name = flag.substr(0, equals);
  if (contains(definition.environment_names(), name))
    throw InputError("--env names {} twice; rename one", name);
  definition.environments.emplace_back(name, find_interpreter(flag.substr(equals + 1)));
}

/// What an impl saves of a model is a small share of its time, which drift would hide.
bool races_impls(const Spec& spec) {
  const Definition& definition = spec.definition;
  const auto given = std::ranges::find(spec.axes, "impl", &AxisText::name);
  const bool is_model =
      definition.kind() == Definition::Kind::recording || !definition.swaps.empty();
  const auto is_own = [&](const std::string& impl) { return !definition.adds_impl(impl); };
  return is_model && !definition.impls.empty() &&
         (given == spec.axes.end() || std::ranges::any_of(split(given->text(), ','), is_own));
}

void make_tuning(Settings& settings, const RunOptions& options) {
  Tuning& tuning = settings.tuning.emplace(
      Tuning{.over = split(options.over.value_or(""), ','), .refine = options.refine});
  for (std::string& name : tuning.over) name.erase(0, name.rfind('.') + 1);  // As in mine.tile.
  if (!options.search_time.empty())
    tuning.search_time = parse_duration("--search-time", options.search_time);
  if (!options.resolution.empty()) {
    if (options.refine.empty())
      throw InputError("--resolution applies only to --refine; add --refine SIZE");
    tuning.resolution = parse_percent("--resolution", options.resolution);
  }
  if (const std::string axis = std::exchange(settings.compare, "");
      !axis.empty() && !contains(tuning.over, axis))
    throw InputError(
        "tune interleaves its own candidates; leave out --compare {0}, or add {0} to --over", axis);
  if (settings.replicates == 1)
    throw InputError("--replicates 1 cannot confirm a winner; give 2 or more");
  if (settings.replicates == 0) settings.replicates = 5;
}

void require_tunable(const Grid& grid, const Tuning& tuning) {
  std::size_t candidates = 1;
  for (const std::string& name : tuning.over) {
    require_known("axis", name, grid.names(), "--over: ");
    if (std::ranges::count(tuning.over, name) > 1)
      throw InputError("--over names {} twice; remove one", name);
    candidates *= grid.find(name)->values.size();
  }
  if (candidates == 1) require_arms(grid, "--over", tuning.over[0]);
  for (const std::string& name : grid.with_owned("impl")) {
    if (contains(tuning.over, "impl") && !contains(tuning.over, name))
      throw InputError(
          "{0} is a parameter of an impl, so it is part of a candidate; add {0} to --over", name);
  }
  if (tuning.refine.empty()) return;
  require_known("axis", tuning.refine, grid.names(), "--refine: ");
  const Dimension* const axis = grid.find(tuning.refine);
  if (contains(tuning.over, axis->name))
    throw InputError("--refine {} is in --over too; name a size that is not tuned", axis->name);
  if (axis->name == grid.draws().axis || axis->values.size() < 2 ||
      !std::ranges::all_of(axis->values, is_size)) {
    throw InputError(
        "--refine {0} needs an axis with two or more whole numbers from 1 up, and {0} has {1}; "
        "name a size, with values like 1,65536",
        axis->name, abbreviate(axis->values));
  }
}

/// Under --over autotune the candidates come from the work, unless it has an axis of that name.
void take_candidates_from_kernels(Plan& plan, const RunOptions& options) {
  Tuning& tuning = plan.settings.tuning.value();
  const bool is_script = plan.definition.script.has_value();
  for (const auto& [is_given, what] : std::initializer_list<std::pair<bool, const char*>>{
           {tuning.over.size() > 1, "the other axes of --over"},
           {!tuning.refine.empty(), "--refine"},
           {options.shard != "0/1", "--shard"},
           {plan.settings.prune, "--prune"},
           {is_script && plan.settings.trace, "--trace"},
           {is_script && plan.definition.environments.size() > 1, "all but one --env"},
           {contains(plan.grid.expanded_names(), autotune::kernel_axis),
            "the axis triton_kernel"}}) {
    if (is_given) throw InputError("leave out {} with --over autotune", what);
  }
  if (!plan.definition.library.empty())
    throw InputError(
        "{} is called from C++, so it launches no Triton kernel; give --over the scenario's axes "
        "in place of autotune",
        plan.scenario);
  tuning.autotuning.emplace();
}

constexpr std::size_t max_arms = 16;

std::size_t count_arms(const Grid& grid, const std::string& axis) {
  if (grid.with_owned(axis).size() == 1) return grid.find(axis)->values.size();
  return std::ranges::max(
      map_each(group_along(grid, grid.with_owned(axis), grid.by_shape()), &Cell::size));
}

Plan make_plan(const Spec& spec, const ScenarioInfo& scenario, const RunOptions& options,
               std::atomic<std::int64_t>& drawn) {
  Plan plan{.scenario = scenario.name,
            .definition = spec.definition,
            .grid = make_grid(spec, scenario, &drawn),
            .settings = spec.settings};
  plan.definition.autocasts =
      scenario.autocast_is_switch &&
      (plan.grid.find("autocast") != nullptr || contains(plan.grid.draws().columns, "autocast"));
  if (const std::optional<Tuning>& tuning = plan.settings.tuning) {
    if (contains(tuning->over, autotune::candidate_axis) &&
        plan.grid.find(autotune::candidate_axis) == nullptr) {
      take_candidates_from_kernels(plan, options);
    } else if (plan.definition.script) {
      throw InputError("a script has no axes to tune; --over autotune tunes its Triton kernels");
    } else {
      require_tunable(plan.grid, *tuning);
    }
  }
  if (const std::string& axis = plan.settings.compare; !axis.empty()) {
    require_arms(plan.grid, "--compare", axis);
    if (const std::size_t arms = count_arms(plan.grid, axis); arms > max_arms) {
      throw InputError(
          "--compare {} has {} arms, each of which needs a process, past the limit of "
          "{}; split the run",
          axis, arms, max_arms);
    }
  }
  return plan;
}

void apply_setting_flags(Settings& settings, const RunOptions& options) {
  for (const SettingKey& key : setting_keys()) {
    const auto given = options.settings.find(key.name);
    if (given != options.settings.end()) key.assign(settings, "--" + key.name, given->second);
  }
  if (!options.counter.empty()) settings.counter = parse_metrics("--counter", options.counter);
  if (!settings.counter.empty()) settings.counters = true;
}

void compare_trees(Settings& settings, const RunOptions& options) {
  if (options.over) throw InputError("tune races its own candidates; leave out --against");
  if (!settings.compare.empty() && settings.compare != "env")
    throw InputError("--against compares the two trees; leave out --compare " + settings.compare);
  settings.compare = "env";
}

}  // namespace

Spec make_spec(const RunOptions& options) {
  if (options.what.empty() && options.statements.empty() && options.script.empty()) {
    throw InputError(
        "run needs something to time: a name from `ksweep list`, a file, --script or --stmt");
  }
  Spec spec = options.what.empty() ? Spec{} : find_spec(options.what);
  if (!options.args.empty()) spec.definition.args = options.args;
  if (!options.setup.empty()) spec.definition.setup = options.setup;
  if (!options.statements.empty()) spec.definition.statements = options.statements;
  if (options.fuzz) {
    spec.draws = parse_draw_count("--fuzz", *options.fuzz);
    spec.case_file.clear();
  }
  if (!options.cases.empty()) {
    spec.case_file = options.cases;
    if (!options.fuzz) spec.draws.reset();
  }
  for (const std::string& flag : options.environments) add_environment(spec.definition, flag);
  for (const std::string& flag : options.impls) add_impl(spec.definition, flag);
  for (const std::string& flag : options.swaps) add_swap(spec.definition, flag);
  apply_axis_flags(spec, options.axes);
  Settings& settings = spec.settings;
  apply_setting_flags(settings, options);
  apply_script_flags(spec, options);
  if (options.against) compare_trees(settings, options);
  if (options.over) {
    make_tuning(settings, options);
    return spec;
  }
  if (!(options.refine + options.resolution + options.search_time).empty())
    throw InputError("--refine, --resolution and --search-time are for tuning; add --over AXIS");
  if (settings.compare.empty() && options.environments.size() > 1) settings.compare = "env";
  if (settings.compare.empty() && races_impls(spec)) settings.compare = "impl";
  if (settings.replicates == 0) settings.replicates = settings.compare.empty() ? 1 : 5;
  return spec;
}

std::int64_t parse_jobs(const std::string& text) { return parse_count("--jobs", text, 1, 1024); }

PlannedRun plan_run(Spec spec, const RunOptions& options) {
  check_interrupts();
  std::set<std::string> retry = parse_retry(options.retry);
  const std::int64_t jobs = parse_jobs(options.jobs);
  const Shard shard = parse_shard(options.shard);
  std::shared_ptr<ForkServer> started;
  std::vector<AxisText> picks;
  if (spec.definition.script) picks = std::exchange(spec.axes, {});
  ScenarioInfo scenario = load_scenario(spec, &started);
  extend_impl_axis(spec, scenario);
  if (options.against) race_against(spec.definition, *options.against);
  PlanningWatch watch{spec.draws.value_or(0)};
  if (spec.definition.kind() == Definition::Kind::recording) {
    const CallList list = read_recording(spec.definition.what);
    warn_of_idle_functions(spec.definition, map_each(list.calls(), &ListedCall::op));
    spec.recorded = to_cases(list, spec.axes);
    spec.definition.captured = list.facts;
    // It belongs to all the calls, and -a op may have picked some.
    if (spec.recorded.rows.size() < list.calls().size()) spec.definition.captured.between = {};
  }
  Plan plan = make_plan(spec, scenario, options, watch.drawn);
  std::vector<Call> calls = JobMaker{plan}.one_call_of_each();
  return {std::move(plan), std::move(calls),   std::move(retry), jobs,
          shard,           std::move(started), std::move(picks)};
}

}  // namespace ksweep::cli
