#include "harness/cli/flags.h"

#include <CLI/CLI.hpp>

#include "harness/cases/settings.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

/// An option that takes one value each time that it is given.
CLI::Option* add_value(CLI::App& command, const char* flags, const char* placeholder, auto& target,
                       const char* help) {
  return command.add_option(flags, target, help)->type_name(placeholder)->allow_extra_args(false);
}

/// Not bound to the vector, for which CLI11 would take a value such as [a, b] apart.
void add_verbatim(CLI::App& command, const char* flag, const char* placeholder,
                  std::vector<std::string>& values, const char* help) {
  command.add_option(flag)
      ->description(help)
      ->type_name(placeholder)
      ->take_all()
      ->each([&values](const std::string& value) { values.push_back(value); });
}

/// The flags that are added from now on stand under this title.
void start_group(CLI::App& command, const char* title) { command.option_defaults()->group(title); }

/// The flags that are also keys of a spec. settings.cpp has their help.
void add_settings(CLI::App& command, RunOptions& options, const std::vector<std::string>& names) {
  for (const SettingKey& key : setting_keys()) {
    if (!contains(names, key.name)) continue;
    const auto set = [&options, name = key.name](const std::string& text) {
      options.settings[name] = text;
    };
    if (key.placeholder.empty()) {
      command.add_flag_function(
          "--" + key.name, [set](std::int64_t count) { set(count > 0 ? "true" : "false"); },
          key.help);
    } else {
      command.add_option_function<std::string>("--" + key.name, set, key.help)
          ->type_name(key.placeholder)
          ->take_last();
    }
  }
}

void add_work_flags(CLI::App& command, RunOptions& options) {
  start_group(command, "What to time");
  command.add_option("WHAT", options.what,
                     "A name from `ksweep list`, an operator such as `aten::mm`, `FILE.py` or "
                     "`FILE.py:FUNCTION`, a `.cpp` or `.cu` file, a plugin's `.so`, a spec's "
                     "`.toml`, or a model's calls in an `.ops` file, an operator log or a trace.");
  add_value(command, "--args", "ARGUMENTS", options.args,
            "The operator's arguments, such as `'randn(m, k), randn(k, n)'`.");
  add_verbatim(command, "--stmt", "CODE", options.statements,
               "A Python statement to time in place of WHAT. Repeat it to race statements.");
  add_value(command, "--setup", "CODE", options.setup,
            "Python code that runs before the statements, and is not timed.");

  start_group(command, "Which cases");
  add_value(command, "-a,--axis", "NAME=VALUES", options.axes,
            "The values of an axis: a list (`7,96`), a range that doubles (`1..64:x2`) or a range "
            "in steps (`8..64:+8`). Repeat it for each axis. Every combination is a case.");
  add_value(command, "--fuzz", "N", options.fuzz,
            "Draw N random shapes from the scenario's fuzzer.");
  add_value(command, "--cases", "FILE", options.cases, "Run the cases that a CSV file lists.");
  add_settings(command, options, {"seed"});
}

void add_race_flags(CLI::App& command, RunOptions& options) {
  start_group(command, "What to race");
  add_verbatim(command, "--impl", "NAME=FILE[:FUNCTION]", options.impls,
               "Add your own function to the axis `impl`. FILE is a `.py`, `.cpp` or `.cu` file, a "
               "Python module, or a KernelBench solution. May be repeated.");
  add_verbatim(command, "--swap", "NAME=FILE.py", options.swaps,
               "Race the model against a version in which each class and function of this file "
               "replaces the module or operator that it is named after.");
  add_value(command, "--env", "NAME=PYTHON", options.environments,
            "Run the cases in this Python and its PyTorch. Repeat it to race several builds.");
  add_value(command, "--against", "REV", options.against,
            "Race your working tree against this git revision.");
  add_settings(command, options, {"compare", "replicates", "max-replicates", "effect"});
}

/// Those that `run`, `tune` and `submit` share.
void add_sweep_flags(CLI::App& command, RunOptions& options) {
  add_work_flags(command, options);
  add_race_flags(command, options);

  start_group(command, "Timing");
  add_settings(command, options, {"budget", "samples", "method"});

  start_group(command, "Checking answers");
  add_settings(command, options, {"check", "check-timeout"});
  add_verbatim(command, "--reference", "ARM", options.references,
               "The statement, or the arm of a script, whose answer is right. May be repeated.");

  start_group(command, "Profiling");
  add_settings(command, options, {"trace", "counters"});
  add_verbatim(command, "--counter", "NAME", options.counter,
               "Read one more metric of Nsight Compute. Implies `--counters`. May be repeated.");

  start_group(command, "Devices and limits");
  add_settings(command, options, {"device", "timeout", "memory-limit", "isolate", "prune"});
  add_value(command, "--jobs", "N", options.jobs,
            "Run N workers side by side on the CPU, each on its own cores (default 1).");

  start_group(command, "Saving and resuming");
  add_value(command, "-o,--output", "DIR", options.output,
            "The directory for the results (default `runs/NAME`). If it already holds this run, "
            "only the missing cases are run.");
  add_value(command, "--retry", "OUTCOME,...", options.retry,
            "Also repeat the finished cases that have one of these outcomes or doubts.");
}

CLI::Option* add_again(CLI::App& command, RunOptions& options) {
  return command.add_flag(
      "--again", options.again,
      "Time every case anew, and keep the earlier results as a version of the run.");
}

/// Returns --over.
CLI::Option* add_tuning_flags(CLI::App& command, RunOptions& options) {
  start_group(command, "Tuning");
  CLI::Option* const over =
      add_value(command, "--over", "AXIS,...", options.over,
                "Find the best values of these axes for each combination of the other axes. "
                "`--over autotune` tunes the `@triton.autotune` kernels that the work launches.");
  add_value(command, "--refine", "AXIS", options.refine,
            "Add values of this size by bisection, to find where the winner changes.");
  add_value(command, "--resolution", "PERCENT", options.resolution,
            "Stop that bisection when two sizes are this close (default 3%).");
  add_value(command, "--search-time", "TIME", options.search_time,
            "Limit the search for winners, but not their confirmation. By default every candidate "
            "is tried.");
  return over;
}

/// Those that `run` and `tune` share.
void add_local_flags(CLI::App& command, RunOptions& options) {
  add_sweep_flags(command, options);
  add_again(command, options);

  start_group(command, "Planning");
  add_value(command, "--shard", "I/N", options.shard,
            "Divide the cases into N parts and run only part I, counting from 0.");
  command.add_flag("--dry-run", options.dry_run, "Count the cases, and time none of them.");

  start_group(command, "An existing benchmark script");
  add_value(command, "--script", "FILE", options.script,
            "Run this script in place of WHAT. Each call that it makes to a timer, such as "
            "`do_bench`, is a case. The script's own arguments go after `--`.");
  add_verbatim(command, "--timer", "MODULE:FUNCTION[:UNIT]", options.timers,
               "Also treat this function as a timer. Its first argument must be the callable. If "
               "it returns the time of one call, UNIT is `s`, `ms`, `us` or `ns`.");
}

void add_directory(CLI::App& command, std::string& directory) {
  command.add_option("DIR", directory, "The directory of a run, which need not be finished.")
      ->required();
}

template <typename Options>
void add_case(CLI::App& command, Options& options) {
  add_directory(command, options.directory);
  add_value(command, "--case", "NAME=VALUE,...", options.selection,
            "The case to run. You may leave out the axes that have only one value.");
  add_value(command, "--device", "DEVICE", options.device,
            "Use this device in place of the one that the run used.");
}

}  // namespace

void add_list(CLI::App& command, std::string& what) {
  command.add_option("NAME", what, "A scenario, a spec or a file, whose axes are then listed.");
  command.footer("ksweep list householder");
}

void add_run(CLI::App& command, RunOptions& options) {
  add_local_flags(command, options);
  command.footer(
      "ksweep run householder -a impl=ksweep,aten -a d=16..1024:x2 -a r=16 -o runs/hh\n"
      "ksweep run matmul --fuzz 100 -a cache=warm,cold -o runs/mm\n"
      "ksweep run aten::cumsum --args 'randn(m, 64), dim=0' -a m=16..4096:x4 -o runs/cumsum\n"
      "ksweep run softmax.py:softmax -a n=1024,65536 -o runs/softmax\n"
      "ksweep run --setup 'x = torch.ones(128)' --stmt 'x * x' -o runs/mul\n"
      "ksweep run --script bench.py -o runs/bench -- --dtype bf16\n"
      "ksweep run householder-full --prune --timeout 10s -o runs/full");
}

void add_tune(CLI::App& command, RunOptions& options) {
  add_tuning_flags(command, options)->required();
  add_local_flags(command, options);
  command.footer(
      "ksweep tune kernel.py -a n=256..65536:x4 -a block=64..4096:x2 -a warps=1..8:x2 --over "
      "block,warps\n"
      "ksweep tune aten::mm --args 'randn(n, n), randn(n, n)' --impl mine=mm.py -a "
      "mine.tile=16,32,64 \\\n"
      "  -a n=8,4096 --over impl,tile --refine n -o runs/mm\n"
      "ksweep tune --script bench.py --over autotune -o runs/kernels");
}

void add_submit(CLI::App& command, SubmitOptions& options) {
  add_sweep_flags(command, options.run);
  const CLI::Option* const again = add_again(command, options.run);
  add_tuning_flags(command, options.run);
  const auto forwarded = filter(command.get_options(), [again](auto* one) { return one != again; });
  start_group(command, "Slurm");
  add_value(command, "--shards", "N", options.shards, "The number of tasks in the job array.")
      ->required();
  add_value(command, "--sbatch", "OPTION", options.sbatch,
            "Pass this option, or several, to `sbatch`. May be repeated.");
  command.add_flag("--dry-run", options.run.dry_run, "Print the job's script, and submit nothing.");
  command.footer("ksweep submit householder-full -o runs/full --shards 16 --sbatch=--gres=gpu:1");
  command.callback([&options, forwarded] {
    for (const CLI::Option* const option : forwarded) {
      for (const std::string& value : option->results()) {
        if (!value.empty())
          options.run_arguments.push_back(option->nonpositional() ? option->get_name() + "=" + value
                                                                  : value);
      }
    }
  });
}

void add_capture(CLI::App& command, RunOptions& options) {
  command
      .add_option("WHAT", options.what,
                  "The model, as `FILE.py`, `FILE.py:FUNCTION` or a KernelBench problem.")
      ->required();
  add_value(command, "-o,--output", "FILE", options.output,
            "The `.ops` file to write, which `ksweep run` then takes.")
      ->required();
  add_value(command, "-a,--axis", "NAME=VALUE", options.axes,
            "The one value of an axis, such as `pass=fwd_bwd`. Repeat it for each axis.");
  add_value(command, "--device", "DEVICE", options.settings["device"] = "auto",
            "`auto` (the default), `cpu`, `cuda:N`, or `meta`, on which tensors take no memory.");
  add_value(command, "--env", "NAME=PYTHON", options.environments,
            "Run the model in this Python and its PyTorch.");
  command.footer("ksweep capture model.py -a pass=fwd_bwd --device meta -o model.ops");
}

void add_show(CLI::App& command, std::string& directory) {
  add_directory(command, directory);
  command.footer("ksweep show runs/hh");
}

void add_export(CLI::App& command, ExportOptions& options) {
  add_directory(command, options.directory);
  add_value(
      command, "-o,--output", "FILE", options.output,
      "The file to write. Its extension chooses the format: `.pth`, `.csv`, `.json` or `.md`.")
      ->required();
  add_value(command, "--layout", "LAYOUT", options.layout,
            "`ksweep` (the default); `torch-householder` for the layout of that project's `.pth` "
            "file; or `dispatch`, which writes a tuning's winners as `.json`, `.py` or `.h`.");
  command.footer("ksweep export runs/hh -o hh.csv");
}

void add_compare(CLI::App& command, CompareOptions& options) {
  start_group(command, "What to compare");
  command
      .add_option("DIR", options.directories,
                  "One run, to compare its arms or its last two versions. Or two runs, the old one "
                  "first.")
      ->required()
      ->expected(1, 2);
  add_value(command, "--over", "AXIS", options.axis,
            "Compare each value of this axis with its first value, which is the baseline.");
  command.add_flag("--force", options.force,
                   "Give verdicts even if the devices, the timing methods or the inputs differ.");

  start_group(command, "Verdicts");
  add_value(command, "--fail-slower", "PERCENT", options.fail_slower,
            "Exit with 3 if a case is shown to be at least this much slower, or is wrong, newly "
            "failing or "
            "missing.");
  add_value(command, "--effect", "PERCENT", options.effect,
            "The smallest change that counts as faster or slower (default: that of the run).");

  start_group(command, "The table");
  command.add_flag("--speedup", options.speedup,
                   "Print a row for each shape, with each arm's speed-up over the baseline.");
  add_value(command, "--rows", "AXIS,...", options.rows, "The axes that run down the table.");
  add_value(command, "--columns", "AXIS,...", options.columns,
            "The axes that run across the table.");
  command.add_flag(
      "--all", options.all,
      "Print every shape of a fuzzed run, and not only the lowest and highest ratios.");
  add_value(command, "-o,--output", "FILE", options.outputs,
            "Also write Markdown (`.md`), JSON (`.json`) or JUnit (`.xml`). May be repeated.");
  command.footer(
      "ksweep compare runs/hh --speedup -o table.md\n"
      "ksweep compare runs/hh --over impl --columns r\n"
      "ksweep compare runs/old runs/new --fail-slower 3% -o report.md");
}

void add_plot(CLI::App& command, PlotOptions& options) {
  const auto add_key = [&](const char* flags, const char* key, const char* placeholder,
                           const char* help) {
    return add_value(command, flags, placeholder, options[key], help);
  };
  start_group(command, "Files");
  add_key("PATH", "path", "", "The directory of a run, or a `.pth` file.")->required();
  add_key("NEW", "new", "", "A newer run. The figure then shows the change from PATH to NEW.");
  add_key("-o,--output", "output", "FILE",
          "A figure (`.png`, `.svg` or `.pdf`) or a report (`.html`) to write.")
      ->required();

  start_group(command, "What to draw");
  add_key("--kind", "kind", "KIND",
          "`heat`, `winner`, `curves`, `scatter`, `roofline` or `breakdown`. By default ksweep "
          "chooses the kind that suits the run.");
  add_key("--ratio", "ratio", "A/B",
          "Draw the time of A divided by that of B, where A and B are values of one axis.");
  add_key("--speedup", "speedup", "BASELINE",
          "Draw the speed-up of an axis's other values over its value BASELINE.");
  add_key("--difference", "difference", "A/B", "Draw the error of A minus the error of B.");
  add_key("--over", "over", "AXIS",
          "The axis whose values a ratio, a speed-up, a difference or a map of winners compares.");
  add_key("--value", "value", "NAME", "Draw this result column in place of `time_ms` or `error`.");
  add_key("--select", "select", "NAME=VALUES,...",
          "Draw only the cases that have these values, such as `b=1,16,dtype=float32`.");

  start_group(command, "Layout");
  add_key("-x", "x", "AXIS", "The horizontal axis.");
  add_key("-y", "y", "AXIS", "The vertical axis of a map.");
  add_key("--panel", "panel", "AXIS", "Give each value of this axis its own panel.");
  add_key("--title", "title", "TEXT", "The title of the figure or the report.");
  add_key("--size", "size", "WxH", "The figure's width and height in inches, such as `8x4.5`.");
  command.footer(
      "ksweep plot runs/hh --ratio aten/ksweep -o ratio.png\n"
      "ksweep plot runs/hh --value peak_bytes -x r -y d --select impl=aten -o memory.pdf\n"
      "ksweep plot runs/hh --speedup aten -o speedup.png\n"
      "ksweep plot runs/hh/versions/1 runs/hh -o change.png\n"
      "ksweep plot runs/hh -o report.html");
}

void add_replay(CLI::App& command, ReplayOptions& options) {
  add_case(command, options);
  command.add_flag("--once", options.once,
                   "Do not time the case. Warm it up, and then make one call for a profiler.");
  command.footer("gdb --args env ksweep replay runs/hh --case impl=aten,b=1,d=64");
}

void add_profile(CLI::App& command, ProfileOptions& options) {
  add_case(command, options);
  add_value(command, "--with", "TOOL", options.tool,
            "`trace` (the default), Nsight's `ncu` or `nsys`, or compute-sanitizer's `memcheck`, "
            "`racecheck`, `initcheck` or `synccheck`.");
  add_value(command, "-o,--output", "FILE", options.output,
            "Where the tool's report goes (default: a file in DIR).");
  command.add_flag("--dry-run", options.dry_run, "Print the tool's command, and run nothing.");
  command.footer(
      "ksweep profile runs/hh --case impl=aten,d=64\n"
      "ksweep profile runs/hh --case impl=ksweep,d=64 --with ncu\n"
      "ksweep profile runs/hh --case impl=ksweep,d=64 --with memcheck");
}

void add_doctor(CLI::App& command, std::string& device) {
  add_value(command, "--device", "DEVICE", device = "auto",
            "`auto` (the default), `cpu`, `cuda` or `cuda:N`.");
  command.footer("ksweep doctor --device cuda:1");
}

void add_completion(CLI::App& command, std::string& shell) {
  command.add_option("SHELL", shell, "`bash` or `zsh`.")->required();
  command.footer("eval \"$(ksweep completion bash)\"  # in ~/.bashrc");
}

}  // namespace ksweep::cli
