#include "harness/process/programs.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "harness/core/console.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/process/interrupts.h"
#include "harness/process/kept_process.h"

namespace ksweep {

std::optional<fs::path> find_program(const fs::path& name) {
  const std::vector<std::string> directories =
      name.has_parent_path() ? std::vector<std::string>{""} : split(variable("PATH"), ':');
  for (const std::string& directory : directories) {
    const fs::path candidate = directory / name;
    std::error_code absent;
    if (fs::is_regular_file(candidate, absent) && ::access(candidate.c_str(), X_OK) == 0)
      return fs::absolute(candidate);
  }
  return std::nullopt;
}

std::string shell_text(const Command& command) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view{"_-+=.,/:%@"}.find(static_cast<char>(letter)) != std::string_view::npos;
  };
  const auto quote = [&](const std::string& word) {
    if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
    return "'" + replace_all(word, "'", R"('\'')") + "'";
  };
  return join(map_each(command, quote), " ");
}

Finished run_program(const Command& command, const Running& running) {
  KeptProcess process{command};
  std::string all;
  const auto deadline = std::chrono::steady_clock::now() + running.limit;
  // The keeper holds the pipe too, so it closes only once the status is known.
  while (process.output_descriptor() >= 0 && std::chrono::steady_clock::now() < deadline) {
    std::array<pollfd, 2> watched{
        {{interrupt_descriptor(), POLLIN, 0}, {process.output_descriptor(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), 100);
    check_interrupts();
    const std::string printed = process.read_output();
    if (running.aloud) write_all(STDERR_FILENO, printed);
    if (running.keeps_all_output) all += printed;
  }
  return {.status = process.end(), .output = running.keeps_all_output ? all : process.output()};
}

}  // namespace ksweep
