#include "harness/loading/compile.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "harness/core/checksum.h"
#include "harness/core/console.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/sources.h"
#include "harness/loading/gpu_targets.h"
#include "harness/process/builds.h"
#include "harness/process/programs.h"

namespace ksweep {
namespace {

struct Recipe {
  Command command;
  /// The GPUs to compile for: the first of these that has all of the file's instructions.
  std::vector<Command> targets;
};

/// `inputs` are the words that name what is compiled.
Recipe recipe_for(const Build& sdk, const fs::path& source, Command inputs) {
  const bool is_cuda = source.extension() == ".cu";
  Command command = sdk.lines_of(is_cuda ? "compile-cu.txt" : "compile-cpp.txt");
  if (command.at(0).empty())
    throw MachineError("{} needs CUDA, but {}", source.string(), sdk.lines_of("summary.txt").at(0));
  inputs.push_back("-I" + (prefix() / "include").string());
  command.insert(command.begin() + 1, inputs.begin(), inputs.end());
  std::istringstream extra{std::string{variable("KSWEEP_COMPILE_FLAGS")}};
  const Command ours = extract_targets(command);
  for (std::string word; extra >> word;) command.push_back(word);
  const Command users = extract_targets(command);
  if (!is_cuda) return {command, {Command{}}};
  Recipe recipe{command, {users.empty() ? ours : users}};
  const Command spares = users.empty() ? sdk.lines_of("spare-targets.txt") : Command{};
  append(recipe.targets, narrower_targets(recipe.targets[0], spares));
  return recipe;
}

/// The files that a Makefile rule from -MMD depends on.
std::vector<std::string> dependencies(const std::string& rule) {
  std::vector<std::string> files(1);
  for (std::size_t i = std::min(rule.find(": "), rule.size()) + 1; i < rule.size(); ++i) {
    const bool escaped = (rule[i] == '\\' || rule[i] == '$') && i + 1 < rule.size();
    const char letter = rule[escaped ? ++i : i];
    if (letter != '\n' && (escaped || letter != ' ')) {
      files.back() += letter;
    } else if (!files.back().empty()) {
      files.emplace_back();
    }
  }
  std::erase(files, "");
  return files;
}

/// Changes whenever the contents of any of the files do.
std::string stamp(const std::vector<std::string>& files) {
  std::string digests;
  for (const std::string& file : files)
    digests += fingerprint_text(try_read_file(file).value_or(""));
  return fingerprint_text(digests);
}

/// Files of one compilation, under names that no other process uses.
struct Draft {
  explicit Draft(const fs::path& directory)
      : plugin(directory / fmt::format("draft-{}.so", ::getpid())),
        rule(fs::path{plugin}.replace_extension(".d")) {}
  Draft(Draft&&) = delete;
  ~Draft() {
    std::error_code gone;
    fs::remove(plugin, gone);
    fs::remove(rule, gone);
  }

  fs::path plugin;
  fs::path rule;
};

void compile(const fs::path& source, const Recipe& recipe, const Draft& draft) {
  tell("Compiling " + source.string());
  for (const Command& targets : recipe.targets) {
    if (&targets != recipe.targets.data())
      tell("Not every GPU has its instructions. Compiling it again with only " +
           join(targets, " "));
    const Command command =
        joined(joined(recipe.command, targets), {"-MMD", "-MF", draft.rule, "-o", draft.plugin});
    const Finished run = run_program(command, {.aloud = true});
    if (run.status == 0) return;
    // As in ptxas's "Instruction 'wgmma.fence' not supported on .target 'sm_80'".
    if (!has_text(run.output, " .target "))
      throw CompileError(source.string() + " did not compile; the compiler's messages are above",
                         run.output);
  }
  throw CompileError(
      source.string() +
          " did not compile, since it has instructions that its target GPUs lack; name the "
          "architecture that it needs, as in KSWEEP_COMPILE_FLAGS=-arch=sm_100a",
      "");
}

Compiled with_sources(const fs::path& library, const std::vector<std::string>& files) {
  Compiled compiled{library};
  for (const std::string& file : files) {
    if (!is_covered_elsewhere(file) && !file.starts_with((prefix() / "include/ksweep").string()))
      compiled.sources.push_back(text_source(file));
  }
  return compiled;
}

Compiled build(const fs::path& source, const Command& inputs) {
  const Recipe recipe = recipe_for(require_build(BuildPart::sdk), source, inputs);
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}", join(recipe.command, "\n"), join(recipe.targets[0], "\n"),
                  variable("NVCC_APPEND_FLAGS"), read_file(source));
  const fs::path directory = cache_directory("plugins") / fingerprint_text(key);
  const fs::path listing = directory / "dependencies.txt";
  // Each set of headers has its own file, so a running sweep's plugin is never replaced.
  const auto plugin_for = [&](const std::vector<std::string>& files) {
    return directory / (stamp(files) + ".so");
  };
  if (const auto known = try_read_file(listing)) {
    const std::vector<std::string> files = split(*known, '\n');
    if (const fs::path cached = plugin_for(files); fs::exists(cached))
      return with_sources(cached, files);
  }

  std::error_code error;
  fs::create_directories(directory, error);
  if (error) {
    throw MachineError("cannot write {}: {}. Set XDG_CACHE_HOME", directory.string(),
                       error.message());
  }
  const Draft draft{directory};
  const auto start = std::chrono::file_clock::now();
  compile(source, recipe, draft);
  std::vector<std::string> files = dependencies(read_file(draft.rule));
  for (std::string& file : files) {
    file = fs::absolute(file).lexically_normal();
    // The library would be taken for that of the edited file.
    if (const auto edited = fs::last_write_time(file, error);
        edited > start && edited <= std::chrono::file_clock::now())
      return build(source, inputs);
  }
  const fs::path plugin = plugin_for(files);
  fs::rename(draft.plugin, plugin);
  replace_file(listing, join(files, "\n"));
  return with_sources(plugin, files);
}

}  // namespace

Compiled compile_plugin(const fs::path& source) { return build(source, {source}); }

Compiled compile_impl(const fs::path& source, const std::string& function) {
  const fs::path folder = prefix() / "include/ksweep/impl";
  const bool is_cuda = source.extension() == ".cu";
  Command inputs{"-include", source, "-DKSWEEP_IMPL=" + function, "-I" + folder.string()};
  append(inputs, {"-x", is_cuda ? "cu" : "c++", folder / "binding.h"});
  if (!is_cuda) append(inputs, {"-x", "none"});
  return build(source, inputs);
}

}  // namespace ksweep
