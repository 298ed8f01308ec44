#include <fcntl.h>
#include <CLI/CLI.hpp>
#include <csignal>

#include "harness/cases/settings.h"
#include "harness/cli/commands.h"
#include "harness/cli/completion.h"
#include "harness/cli/console.h"
#include "harness/core/events.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

/// An option that takes one value each time that it is given.
CLI::Option* add(CLI::App& command, const char* flags, const char* placeholder, auto& target,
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

void add_list(CLI::App& command, std::string& what) {
  command.add_option("NAME", what, "A scenario, a spec or a file");
  command.footer("Example:\n  ksweep list householder");
}

/// Those that `run` and `submit` share.
void add_sweep_options(CLI::App& command, RunOptions& options) {
  command.add_option(
      "WHAT", options.what,
      "A name from `ksweep list`, aten::OP, FILE.py:FUNCTION, FILE.cpp, FILE.cu, "
      "PLUGIN.so, SPEC.toml, or a model's calls: FILE.ops, an operator log or a trace");
  add(command, "-o,--output", "DIR", options.output,
      "Where results go, by default runs/NAME; a run there resumes and grows");
  add(command, "-a,--axis", "NAME=VALUES", options.axes,
      "An axis's values: 7,96 or 1..64:x2 or 8..64:+8");
  add(command, "--args", "ARGUMENTS", options.args,
      "An operator's arguments: 'randn(m, k), randn(k, n)'");
  add_verbatim(command, "--stmt", "CODE", options.statements,
               "A Python statement to time, in place of WHAT");
  add(command, "--setup", "CODE", options.setup, "Untimed Python that runs before the statements");
  add_verbatim(command, "--reference", "ARM", options.references,
               "The statement, or the arm of a script, whose answer is right; may be repeated");
  add(command, "--fuzz", "N", options.fuzz, "Draw N cases from the scenario's fuzzer");
  add(command, "--cases", "FILE", options.cases, "Run the combinations listed in a CSV file");
  add(command, "--env", "NAME=PYTHON", options.environments,
      "Run in this Python's PyTorch; several are compared");
  add_verbatim(command, "--impl", "NAME=FILE[:FUNCTION]", options.impls,
               "Add a function of a .py, .cpp or .cu file or of a module, or a KernelBench "
               "solution, to the axis impl");
  add_verbatim(command, "--swap", "NAME=FILE.py", options.swaps,
               "Race the model with this file's classes and functions in place of the modules and "
               "operators that they are named after");
  add(command, "--against", "REV", options.against,
      "Race the working tree against this git revision");
  for (const SettingKey& key : setting_keys()) {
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
  add_verbatim(command, "--counter", "NAME", options.counter,
               "One more metric of Nsight Compute; may be repeated, and implies --counters");
  add(command, "--jobs", "N", options.jobs, "CPU workers side by side, each on its own cores");
  add(command, "--retry", "OUTCOME,...", options.retry,
      "Run cases with these outcomes or doubts again");
}

/// Returns --over.
CLI::Option* add_tuning_options(CLI::App& command, RunOptions& options) {
  add(command, "--refine", "AXIS", options.refine,
      "Bisect along this size wherever the winner changes");
  add(command, "--resolution", "PERCENT", options.resolution, "Where that stops (default 3%)");
  add(command, "--search-time", "TIME", options.search_time,
      "Limit on the race, before the confirmation; without it every candidate is tried");
  return add(command, "--over", "AXIS,...", options.over,
             "Tune these axes, for each value of the others; autotune tunes the work's "
             "@triton.autotune kernels");
}

void add_again(CLI::App& command, RunOptions& options) {
  command.add_flag("--again", options.again, "Time the run anew, and keep its earlier version");
}

void add_submit(CLI::App& command, SubmitOptions& options) {
  add_sweep_options(command, options.run);
  add_tuning_options(command, options.run);
  const std::vector<CLI::Option*> forwarded = command.get_options();
  add_again(command, options.run);
  add(command, "--shards", "N", options.shards, "The tasks of the job array")->required();
  add(command, "--sbatch", "OPTION", options.sbatch, "An option for sbatch, or several");
  command.add_flag("--dry-run", options.run.dry_run, "Print the script and submit nothing");
  command.footer(
      "Example:\n  ksweep submit householder-full -o runs/full --shards 16 --sbatch=--gres=gpu:1");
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

void add_run_options(CLI::App& command, RunOptions& options) {
  add_sweep_options(command, options);
  add_again(command, options);
  add(command, "--shard", "I/N", options.shard, "Run only part I of N, counting from 0");
  command.add_flag("--dry-run", options.dry_run, "Count the cases and run nothing");
}

void add_script_options(CLI::App& command, RunOptions& options) {
  add(command, "--script", "FILE", options.script,
      "Run a benchmark script in place of WHAT, with the arguments after --; each call of a timer "
      "is a case");
  add_verbatim(command, "--timer", "MODULE:FUNCTION[:UNIT]", options.timers,
               "A timer of the script's own, whose first argument is the callable");
}

void add_tune(CLI::App& command, RunOptions& options) {
  add_run_options(command, options);
  add_script_options(command, options);
  add_tuning_options(command, options)->required();
  command.footer(
      "Examples:\n"
      "  ksweep tune kernel.py -a n=256..65536:x4 -a block=64..4096:x2 -a warps=1..8:x2 --over "
      "block,warps\n"
      "  ksweep tune aten::mm --args 'randn(n, n), randn(n, n)' --impl mine=mm.py -a "
      "mine.tile=16,32,64 \\\n"
      "    -a n=8,4096 --over impl,tile --refine n -o runs/mm\n"
      "  ksweep tune --script bench.py --over autotune -o runs/kernels");
}

void add_run(CLI::App& command, RunOptions& options) {
  add_run_options(command, options);
  add_script_options(command, options);
  command.footer(
      "Examples:\n"
      "  ksweep run householder -a impl=ksweep,aten -a d=16..1024:x2 -a r=16 -o runs/hh\n"
      "  ksweep run matmul --fuzz 100 -o runs/mm\n"
      "  ksweep run aten::cumsum --args 'randn(m, 64), dim=0' -a m=16..4096:x4 -o runs/cumsum\n"
      "  ksweep run softmax.py:softmax -a n=1024,65536 -o runs/softmax\n"
      "  ksweep run --setup 'x = torch.ones(128)' --stmt 'x * x' -o runs/mul\n"
      "  ksweep run --script bench.py -o runs/bench -- --dtype bf16\n"
      "  ksweep run householder-full --prune --timeout 10s -o runs/full");
}

void add_capture(CLI::App& command, RunOptions& options) {
  command.add_option("WHAT", options.what, "FILE.py, FILE.py:FUNCTION or a KernelBench problem")
      ->required();
  add(command, "-o,--output", "FILE", options.output, "An .ops file, for `ksweep run`")->required();
  add(command, "-a,--axis", "NAME=VALUE", options.axes, "An axis's value, such as pass=fwd_bwd");
  add(command, "--device", "DEVICE", options.settings["device"] = "auto",
      "auto (default), cpu, cuda:N, or meta, which needs no memory");
  add(command, "--env", "NAME=PYTHON", options.environments, "Run in this Python's PyTorch");
  command.footer("Example:\n  ksweep capture model.py -a pass=fwd_bwd --device meta -o model.ops");
}

void add_directory(CLI::App& command, std::string& directory) {
  command.add_option("DIR", directory, "A run, finished or not")->required();
}

void add_show(CLI::App& command, std::string& directory) {
  add_directory(command, directory);
  command.footer("Example:\n  ksweep show runs/hh");
}

void add_export(CLI::App& command, ExportOptions& options) {
  add_directory(command, options.directory);
  add(command, "-o,--output", "FILE", options.output, "A .pth, .csv, .json or .md file")
      ->required();
  command.add_option("--layout", options.layout,
                     "ksweep (default), torch-householder, or dispatch for a tuning's winners as "
                     ".json, .py or .h");
  command.footer("Example:\n  ksweep export runs/hh -o hh.csv");
}

void add_compare(CLI::App& command, CompareOptions& options) {
  command
      .add_option("DIR", options.directories,
                  "One run, for its arms or its last two versions; or the old run and the new")
      ->required()
      ->expected(1, 2);
  add(command, "--over", "AXIS", options.axis, "Judge each value of this axis against its first");
  command.add_flag("--speedup", options.speedup,
                   "A row for each shape, with each arm's speed-up over the first");
  add(command, "--fail-slower", "PERCENT", options.fail_slower,
      "Exit with 3 if a case is so much slower, wrong, newly failing or missing");
  add(command, "--effect", "PERCENT", options.effect,
      "The least change that counts; by default the run's");
  add(command, "--rows", "AXIS,...", options.rows, "The axes down the table");
  add(command, "--columns", "AXIS,...", options.columns, "The axes across it");
  add(command, "-o,--output", "FILE", options.outputs,
      "Also write Markdown (.md), JSON (.json) or JUnit (.xml)");
  command.add_flag("--all", options.all, "Print every draw, and not only the extremes");
  command.add_flag("--force", options.force, "Judge across devices, timing methods or inputs");
  command.footer(
      "Examples:\n  ksweep compare runs/hh --speedup -o table.md\n"
      "  ksweep compare runs/hh --over impl --columns r\n  ksweep compare runs/old "
      "runs/new --fail-slower 3% -o report.md");
}

void add_plot(CLI::App& command, PlotOptions& options) {
  const auto add_key = [&](const char* flags, const char* key, const char* placeholder,
                           const char* help) {
    return add(command, flags, placeholder, options[key], help);
  };
  add_key("PATH", "path", "", "A run's directory, or a .pth file")->required();
  add_key("NEW", "new", "", "A second one, to draw beside it along the axis run");
  add_key("-o,--output", "output", "FILE", "A .png, .svg, .pdf or .html file")->required();
  add_key("--kind", "kind", "KIND",
          "heat, winner, curves, scatter, roofline or breakdown; by default, what suits");
  add_key("--ratio", "ratio", "A/B", "Map A over B, two values of one axis");
  add_key("--speedup", "speedup", "BASELINE",
          "Curves of each other value of an axis over this one");
  add_key("--difference", "difference", "A/B", "Map A's error minus B's");
  add_key("--value", "value", "NAME", "The saved figure to draw, in place of time_ms or error");
  add_key("-x", "x", "AXIS", "The axis across");
  add_key("-y", "y", "AXIS", "The axis up");
  add_key("--panel", "panel", "AXIS", "The axis of the panels");
  add_key("--over", "over", "AXIS", "The axis of a ratio, a difference or a winner");
  add_key("--select", "select", "NAME=VALUES,...", "Draw only these");
  command.footer(
      "Examples:\n  ksweep plot runs/hh --ratio aten/ksweep -o ratio.png\n"
      "  ksweep plot runs/hh --value peak_bytes -x r -y d --select impl=aten -o memory.pdf\n"
      "  ksweep plot runs/hh --speedup aten -o speedup.png\n"
      "  ksweep plot runs/hh/versions/1 runs/hh -o versions.png\n"
      "  ksweep plot runs/hh -o report.html");
}

template <typename Options>
void add_case(CLI::App& command, Options& options) {
  add_directory(command, options.directory);
  add(command, "--case", "NAME=VALUE,...", options.selection,
      "Axes with one value may be left out");
  add(command, "--device", "DEVICE", options.device, "In place of the run's");
}

void add_replay(CLI::App& command, ReplayOptions& options) {
  add_case(command, options);
  command.add_flag("--once", options.once,
                   "Time nothing: warm up, then make one call for a profiler");
  command.footer("Example:\n  gdb --args ksweep replay runs/hh --case impl=aten,b=1,d=64");
}

void add_profile(CLI::App& command, ProfileOptions& options) {
  add_case(command, options);
  add(command, "--with", "TOOL", options.tool,
      "trace (default), ncu, nsys, memcheck, racecheck, initcheck or synccheck");
  add(command, "-o,--output", "FILE", options.output, "The report; by default it goes into DIR");
  command.add_flag("--dry-run", options.dry_run, "Print the tool's command and run nothing");
  command.footer(
      "Examples:\n  ksweep profile runs/hh --case impl=aten,d=64\n"
      "  ksweep profile runs/hh --case impl=ksweep,d=64 --with ncu\n"
      "  ksweep profile runs/hh --case impl=ksweep,d=64 --with memcheck");
}

void add_doctor(CLI::App& command, std::string& device) {
  add(command, "--device", "DEVICE", device = "auto", "auto (default), cpu, cuda or cuda:N");
  command.footer("Example:\n  ksweep doctor --device cuda:1");
}

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

void add_completion(CLI::App& command, std::string& shell) {
  command.add_option("SHELL", shell, "bash or zsh")->required();
  command.footer("Example, for ~/.bashrc:\n  eval \"$(ksweep completion bash)\"");
}

int complete(const CLI::App& app, const std::string& shell) {
  Flags flags{{"", flags_of(app)}};
  for (const CLI::App* child : app.get_subcommands({})) flags[child->get_name()] = flags_of(*child);
  print(completion_script(shell, flags));
  return 0;
}

void refuse_extras(const CLI::App& command) {
  const std::vector<std::string> extras = command.remaining();
  if (extras.empty()) return;
  const CLI::Option* const script = command.get_option_no_throw("--script");
  if (script != nullptr && script->count() > 0) {
    throw InputError("{}. The script's own arguments go after --",
                     unknown_name("flag", split(extras[0], '=')[0], flags_of(command)));
  }
  if (extras[0].starts_with('-')) {
    const CLI::Option* const script = command.get_option_no_throw("--script");
    throw InputError(
        (script != nullptr && !script->empty() ? "a script's own flags go after --: " : "") +
        unknown_name("flag", extras[0].substr(0, extras[0].find('=')), flags_of(command)));
  }
  std::vector<std::string> known;
  for (const CLI::App* child : command.get_subcommands({})) known.push_back(child->get_name());
  if (!known.empty()) throw InputError(unknown_name("command", extras[0], known));
  throw InputError("unexpected argument '{}'; each axis needs its own -a, and lists have no spaces",
                   extras[0]);
}

/// Takes what follows -- out of a command that has a script.
std::vector<std::string> take_script_arguments(int& argc, char** argv) {
  const std::vector<std::string> words{argv, argv + argc};
  const auto dashes = std::ranges::find(words, "--");
  const auto is_flag = [](const std::string& word) { return split(word, '=')[0] == "--script"; };
  if (dashes == words.end() || std::none_of(words.begin(), dashes, is_flag)) return {};
  argc = static_cast<int>(dashes - words.begin());
  return {dashes + 1, words.end()};
}

int dispatch(int argc, char** argv) {
  const std::vector<std::string> script_arguments = take_script_arguments(argc, argv);
  const auto with_arguments = [&](int (*command)(const RunOptions&)) {
    return [&, command](RunOptions options) {
      options.script_arguments = script_arguments;
      return command(options);
    };
  };
  CLI::App app{"Times kernels over grids of shapes, checks their answers and saves tensors.",
               "ksweep"};
  app.allow_extras()->require_subcommand(0, 1);
  app.set_version_flag("--version", "ksweep " KSWEEP_VERSION);
  std::map<const CLI::App*, std::function<int()>> actions;
  const auto add = [&]<typename Options>(const char* name, void (*define)(CLI::App&, Options&),
                                         auto action, const char* summary) {
    CLI::App* const command = app.add_subcommand(name, summary);
    const auto options = std::make_shared<Options>();
    define(*command, *options);
    actions[command] = [options, action] { return action(*options); };
  };
  add("list", add_list, list, "List scenarios and specs, or the axes of one");
  add("run", add_run, with_arguments(run), "Sweep a scenario, or resume or extend a sweep");
  add("tune", add_tune, with_arguments(tune),
      "Find and confirm the best configuration for each shape");
  add("capture", add_capture, capture,
      "Record the operators that a model calls, to time them one by one");
  add("submit", add_submit, submit, "Sweep on a Slurm cluster, as a job array");
  add("show", add_show, show, "Print a run's table");
  add("export", add_export, export_run, "Write a run as .pth, .csv, .json or .md");
  add("compare", add_compare, compare_runs, "Judge the arms of a run, its versions or two runs");
  add("plot", add_plot, plot, "Draw maps and curves, or write an HTML report");
  add("replay", add_replay, replay,
      "Run one case in the foreground, for gdb, compute-sanitizer or Nsight");
  add("profile", add_profile, profile,
      "Explain one case with a trace, Nsight or compute-sanitizer");
  add("doctor", add_doctor, doctor,
      "Say what works on this machine, and what to do about the rest");
  add("completion", add_completion, std::bind_front(complete, std::cref(app)),
      "Print a script that makes bash or zsh complete these commands");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw InputError("{}; see `ksweep {}--help`", error.what(),
                     chosen.empty() ? "" : chosen[0]->get_name() + " ");
  }
  refuse_extras(app);
  if (app.get_subcommands().empty()) {
    tell(app.help());
    return 2;
  }
  const CLI::App* const command = app.get_subcommands()[0];
  refuse_extras(*command);
  return actions.at(command)();
}

}  // namespace
}  // namespace ksweep::cli

int main(int argc, char** argv) {
  // Or the next file or socket would take the place of a closed one, and get what is printed.
  for (int descriptor = 0; descriptor <= 2; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  // A closed pipe must not end a sweep, and a file past its size limit is an error to report.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  ksweep::claim_events();
  try {
    return ksweep::cli::dispatch(argc, argv);
  } catch (const ksweep::Interrupted& interrupted) {
    return 128 + interrupted.signal;
  } catch (const std::exception& error) {
    ksweep::report_error(error);
    return 2;
  }
}
