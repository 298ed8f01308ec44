#include "harness/process/installation.h"

#include <fmt/format.h>

#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

namespace fs = std::filesystem;

Command recorded_lines(const std::string& name) {
  return split(trim(read_file(prefix() / "lib/ksweep" / name)), '\n');
}

bool in_a_wheel() { return !variable("KSWEEP_TORCH").empty() && prefix().filename() == "_prefix"; }

fs::path torch_root() {
  return in_a_wheel() ? fs::path{variable("KSWEEP_TORCH")}
                      : fs::path{recorded_lines("torch.txt").at(1)};
}

/// Without importing it.
std::string torch_version() {
  const std::string text = try_read_file(torch_root() / "version.py").value_or("");
  const std::size_t start = text.find_first_of("'\"", text.find("__version__ =")) + 1;
  return start == 0 ? "" : text.substr(start, text.find_first_of("'\"", start) - start);
}

}  // namespace

fs::path prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

fs::path keeper_program() { return prefix() / "lib/ksweep/ksweep-keeper"; }

std::string own_python() {
  return variable("KSWEEP_PYTHON").empty() ? recorded_lines("python.txt").at(0)
                                           : std::string{variable("KSWEEP_PYTHON")};
}

Command own_command() {
  const Command program{fs::read_symlink("/proc/self/exe")};
  return in_a_wheel() ? with_variables(program, {{"KSWEEP_PYTHON", own_python()},
                                                 {"KSWEEP_TORCH", torch_root()}})
                      : program;
}

Command recorded_command(const std::string& name) {
  const std::string before = fs::path{recorded_lines("torch.txt").at(1)}.parent_path();
  Command command = recorded_lines(name);
  for (std::string& word : command) {
    if (const std::size_t found = word.find(before); found != std::string::npos)
      word.replace(found, before.size(), torch_root().parent_path());
  }
  return command;
}

void require_own_torch() {
  const std::string built = recorded_lines("torch.txt").at(0);
  const std::string found = torch_version();
  if (found == built) return;
  throw MachineError("this ksweep was built against PyTorch {}, but {} is {}. Rebuild it with {}",
                     built, torch_root().string(), found.empty() ? "gone" : "now " + found,
                     in_a_wheel() ? "`pip install --force-reinstall --no-deps --no-cache-dir "
                                    "--no-build-isolation` and its git URL or checkout"
                                  : "`make`, and `cmake --install` if you installed it");
}

Command cpp_worker() {
  require_own_torch();
  Command worker{prefix() / "lib/ksweep/ksweep-worker"};
  if (!in_a_wheel()) return worker;
  // For this worker alone: another environment's torch must not find these libraries.
  std::vector<std::string> directories{torch_root() / "lib"};
  std::error_code absent;
  for (const fs::directory_entry& entry :
       fs::directory_iterator{torch_root().parent_path() / "nvidia", absent})
    directories.push_back(entry.path() / "lib");
  if (!variable("LD_LIBRARY_PATH").empty()) directories.emplace_back(variable("LD_LIBRARY_PATH"));
  return with_variables(worker, {{"LD_LIBRARY_PATH", join(directories, ":")}});
}

Command python_worker(const std::string& interpreter) {
  // Unbuffered, so that what a scenario printed before it crashed is the evidence.
  return {interpreter.empty() ? own_python() : interpreter, "-u",
          prefix() / "lib/ksweep/python/ksweep_worker.py"};
}

Command with_variables(Command command, const std::map<std::string, std::string>& variables) {
  // env would take a path with = in it for one more variable.
  if (command.at(0).find('=') != std::string::npos)
    command.insert(command.begin(), {"/bin/sh", "-c", R"(exec "$@")", "sh"});
  for (const auto& [name, value] : variables)
    command.insert(command.begin(), fmt::format("{}={}", name, value));
  command.insert(command.begin(), "/usr/bin/env");
  return command;
}

}  // namespace ksweep
