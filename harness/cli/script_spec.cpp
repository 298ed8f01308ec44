#include "harness/cli/script_spec.h"

#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

void require_timer(const std::string& text) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() < 2 || parts.size() > 3 || contains(parts, "") || !is_word(parts[0], ".-") ||
      !is_word(parts[1], ".")) {
    throw InputError("--timer '{}' must be MODULE:FUNCTION, such as utils:benchmark",
                     first_line(text, 100));
  }
  if (parts.size() == 3) require_known("unit", parts[2], {"s", "ms", "us", "ns"}, "--timer: ");
}

void refuse_flags_of_grids(const Spec& spec, const RunOptions& options) {
  const Settings& settings = spec.settings;
  const char* const own_cases = "a script makes its own cases, and -a picks among them";
  const char* const one_process = "a script's cases run in its own order, on one device";
  for (const auto& [is_given, flag, reason] :
       std::initializer_list<std::tuple<bool, std::string, const char*>>{
           {!options.what.empty(), "'" + options.what + "'",
            "a script takes the place of WHAT, and its own arguments go after --"},
           {spec.draws.has_value(), "--fuzz", own_cases},
           {!spec.case_file.empty(), "--cases", own_cases},
           {!options.impls.empty(), "--impl", own_cases},
           {!options.swaps.empty(), "--swap", own_cases},
           {options.jobs != "1", "--jobs", one_process},
           {options.shard != "0/1", "--shard", one_process},
           {settings.prune, "--prune", one_process},
           {split_devices(settings.device).size() > 1 || settings.device == "cuda:all",
            "--device " + settings.device, one_process},
           {!settings.compare.empty() && settings.compare != "env", "--compare",
            "a script's arms cannot take turns; run it with --replicates 5, and then use `ksweep "
            "compare --over`"},
           {settings.strict, "--check strict", "a script's inputs cannot be drawn anew"},
           {settings.counters, "--counters",
            "`ksweep profile --with ncu` reads the counters of one case"}}) {
    if (is_given) throw InputError("leave out {} with --script: {}", flag, reason);
  }
}

}  // namespace

void apply_script_flags(Spec& spec, const RunOptions& options) {
  Definition& definition = spec.definition;
  definition.references = options.references;
  if (options.script.empty()) {
    if (!options.timers.empty())
      throw InputError("--timer names a timer of a script; add --script FILE");
    if (!options.references.empty() && (definition.statements.size() < 2 || options.over)) {
      throw InputError(
          "--reference is for a run of a script, or of several --stmt; a scenario has reference= "
          "in its Workload");
    }
    for (const std::string& text : options.references)
      require_known("statement", text, definition.statements, "--reference: ");
    return;
  }
  refuse_flags_of_grids(spec, options);
  std::ranges::for_each(options.timers, require_timer);
  definition.what = options.script;
  definition.script = {options.script_arguments, options.timers, fs::current_path()};
}

}  // namespace ksweep::cli
