#include <fcntl.h>
#include <CLI/CLI.hpp>
#include <csignal>

#include "harness/cli/commands.h"
#include "harness/cli/completion.h"
#include "harness/cli/console.h"
#include "harness/cli/flags.h"
#include "harness/cli/help.h"
#include "harness/core/events.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

HelpEntry entry_of(const CLI::Option& option) {
  if (!option.nonpositional()) return {option.get_name(), option.get_description()};
  const std::string names = replace_all(option.get_name(false, true), ",", ", ");
  return {option.get_expected_max() == 0 ? names : names + " " + option.get_type_name(),
          option.get_description()};
}

/// Of the program, or of one of its commands.
CommandHelp help_of(const CLI::App& command) {
  const bool is_program = command.get_parent() == nullptr;
  CommandHelp help{.name = is_program ? "ksweep" : "ksweep " + command.get_name(),
                   .arguments = is_program ? "COMMAND " : "",
                   .summary = command.get_description(),
                   .examples = command.get_footer()};
  const auto options = filter(command.get_options(), [&](const CLI::Option* option) {
    return is_program || option != command.get_help_ptr();
  });
  for (const auto& group : group_by(options, std::mem_fn(&CLI::Option::get_group))) {
    help.groups.push_back(
        {group[0]->get_group(), map_each(group, [](auto* one) { return entry_of(*one); })});
  }
  for (const CLI::Option* const option : options) {
    if (option->nonpositional()) continue;
    help.arguments += option->get_required() ? option->get_name() : "[" + option->get_name() + "]";
    help.arguments += option->get_expected_max() == 2 ? " [" + option->get_name() + "] " : " ";
  }
  for (const CLI::Option* const option : options) {
    if (option->nonpositional() && option->get_required())
      help.arguments += option->get_name() + " " + option->get_type_name() + " ";
  }
  help.arguments += "[FLAGS]";
  const auto cases = std::ranges::find(help.groups, "Which cases", &HelpGroup::title);
  if (cases != help.groups.end()) help.groups.insert(cases + 1, standard_axes());
  if (!is_program) return help;
  const auto commands = map_each(command.get_subcommands({}), [](const CLI::App* one) {
    return HelpEntry{one->get_name(), one->get_description()};
  });
  help.groups.insert(help.groups.begin(), {"Commands", commands});
  help.groups.push_back(exit_statuses());
  return help;
}

int print_help_page(const CLI::App& app) {
  print(help_page(joined({help_of(app)}, map_each(app.get_subcommands({}), [](const CLI::App* one) {
                           return help_of(*one);
                         }))));
  return 0;
}

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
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
  if (extras[0].starts_with('-'))
    throw InputError(unknown_name("flag", split(extras[0], '=')[0], flags_of(command)));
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
  CLI::App app{
      "ksweep times kernels over grids of shapes, checks their answers and saves the results as "
      "tensors. Results go to stdout, and progress and warnings go to stderr. Colour is used only "
      "on a terminal, and never if `NO_COLOR` is set.",
      "ksweep"};
  app.allow_extras()->require_subcommand(0, 1);
  app.formatter_fn([](const CLI::App* command, const std::string& /*name*/,
                      CLI::AppFormatMode /*mode*/) { return help_text(help_of(*command)); });
  app.option_defaults()->group("Arguments and flags");
  app.set_help_flag("-h,--help", "Print this help, or after a command the help of that command.");
  app.set_version_flag("--version", "ksweep " KSWEEP_VERSION, "Print the version.");
  const CLI::Option* const wants_page =
      app.add_flag("--help-markdown")
          ->description("Print the help of all the commands as Markdown.");
  std::map<const CLI::App*, std::function<int()>> actions;
  const auto add = [&]<typename Options>(const char* name, void (*define)(CLI::App&, Options&),
                                         auto action, const char* summary) {
    CLI::App* const command = app.add_subcommand(name, summary);
    const auto options = std::make_shared<Options>();
    define(*command, *options);
    actions[command] = [options, action] { return action(*options); };
  };
  add("list", add_list, list, "List the built-in scenarios and specs, or the axes of one.");
  add("run", add_run, with_arguments(run),
      "Time and check every case of a sweep. Repeat the command to resume or extend the sweep.");
  add("tune", add_tune, with_arguments(tune),
      "Find the fastest right configuration for each shape, and confirm it in fresh processes.");
  add("capture", add_capture, capture,
      "Record the operators that a model calls, so that `run` can time them one by one.");
  add("submit", add_submit, submit, "Submit a sweep or a tuning to Slurm, as a job array.");
  add("show", add_show, show, "Print the table of a run's results.");
  add("export", add_export, export_run, "Write a run's results to a file.");
  add("compare", add_compare, compare_runs,
      "Say which is faster: of the arms of a run, of its last two versions, or of two runs.");
  add("plot", add_plot, plot, "Draw a run's results, or write an HTML report on them.");
  add("replay", add_replay, replay,
      "Run one case in the foreground, so that gdb, compute-sanitizer or Nsight can wrap it.");
  add("profile", add_profile, profile,
      "Explain one case with a trace, Nsight or compute-sanitizer.");
  add("doctor", add_doctor, doctor,
      "Say what works on this machine and how to mend the rest, and test the timer on work of "
      "known duration. Exit with 2 if cases cannot be timed.");
  add("completion", add_completion, std::bind_front(complete, std::cref(app)),
      "Print a script that makes bash or zsh complete these commands and their flags.");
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
  if (wants_page->count() > 0) return print_help_page(app);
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
