#include "harness/process/builds.h"

#include <unistd.h>

#include <map>
#include <mutex>

#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/json.h"
#include "harness/core/text.h"
#include "harness/process/programs.h"

namespace ksweep {
namespace {

Command builder(const char* verb, BuildPart part) {
  return {own_python(), prefix() / "lib/ksweep/python/ksweep_build.py", verb,
          part == BuildPart::native ? "native" : "sdk",
          is_terminal(STDERR_FILENO) ? "terminal" : "log"};
}

/// The answer is the last line, after whatever the interpreter printed as it started.
Build ask_builder(BuildPart part) {
  const Finished run = run_program(builder("find", part));
  if (run.status != 0) throw MachineError("{} failed: {}", own_python(), trim(run.output));
  const Json facts = parse_json(split(trim(run.output), '\n').back());
  return {.directory = facts.at("directory").get<std::string>(),
          .built = facts.at("built"),
          .why_unbuildable = facts.at("why_unbuildable")};
}

void require_same_torch(const Build& build) {
  const Command built = build.lines_of("torch.txt");
  const std::string text = try_read_file(built.at(1) + "/version.py").value_or("");
  const std::size_t start = text.find_first_of("'\"", text.find("__version__ =")) + 1;
  const std::string found =
      start == 0 ? "" : text.substr(start, text.find_first_of("'\"", start) - start);
  if (found == built[0]) return;
  throw MachineError(
      "this ksweep was built against PyTorch {}, but {} is {}. Rebuild it with `make`, and "
      "`cmake --install` if you installed it",
      built[0], built[1], found.empty() ? "gone" : "now " + found);
}

Build known_build(BuildPart part, bool ask_again) {
  if (!in_a_wheel()) return {.directory = prefix(), .built = true};
  static std::mutex mutex;
  static std::map<BuildPart, Build> known;
  const std::scoped_lock lock{mutex};
  if (ask_again || !known.contains(part)) known[part] = ask_builder(part);
  return known.at(part);
}

}  // namespace

Command Build::lines_of(const std::string& name) const {
  return split(trim(read_file(directory / "lib/ksweep" / name)), '\n');
}

Build find_build(BuildPart part) { return known_build(part, /*ask_again=*/false); }

Build require_build(BuildPart part) {
  Build build = find_build(part);
  if (!in_a_wheel()) require_same_torch(build);
  if (build.built) return build;
  if (!build.why_unbuildable.empty()) throw MachineError(build.why_unbuildable);
  if (run_program(builder("make", part), {.aloud = true}).status != 0)
    throw MachineError("building for this PyTorch failed, for the reason above");
  return known_build(part, /*ask_again=*/true);
}

std::string scenario_library() {
  return find_build(BuildPart::native).directory / "lib/ksweep/ksweep_native.so";
}

}  // namespace ksweep
