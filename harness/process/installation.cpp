#include "harness/process/installation.h"

#include <fmt/format.h>

#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"

namespace ksweep {

fs::path prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

bool in_a_wheel() { return fs::is_directory(prefix() / "share/ksweep/source"); }

namespace {

std::string python_of_build() {
  return std::string{trim(read_file(prefix() / "lib/ksweep/python.txt"))};
}

}  // namespace

std::string own_python() {
  const std::string named{variable("KSWEEP_PYTHON")};
  return named.empty() ? python_of_build() : named;
}

std::string python_of_library() { return in_a_wheel() ? own_python() : python_of_build(); }

Command own_command() {
  const Command program{fs::read_symlink("/proc/self/exe")};
  return in_a_wheel() ? with_variables(program, {{"KSWEEP_PYTHON", own_python()}}) : program;
}

fs::path cache_directory(const std::string& name) {
  if (!variable("XDG_CACHE_HOME").empty())
    return fs::absolute(variable("XDG_CACHE_HOME")) / "ksweep" / name;
  if (!variable("HOME").empty()) return fs::absolute(variable("HOME")) / ".cache/ksweep" / name;
  throw MachineError("there is nowhere to keep ksweep's {}; set HOME or XDG_CACHE_HOME", name);
}

Command worker_in(const std::string& interpreter, bool for_python) {
  // Unbuffered, so that what a scenario printed before it crashed is the evidence.
  return {interpreter, "-u", prefix() / "lib/ksweep/python/ksweep_worker.py",
          for_python ? "python" : "cpp"};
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
