#include "harness/process/programs.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "harness/core/console.h"
#include "harness/core/text.h"
#include "harness/process/kept_process.h"

namespace ksweep {

namespace fs = std::filesystem;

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
  Command words;
  for (const std::string& word : command) {
    std::string quoted = "'";
    for (const char letter : word)
      quoted += letter == '\'' ? std::string{R"('\'')"} : std::string{letter};
    words.push_back(!word.empty() && std::ranges::all_of(word, is_plain) ? word : quoted + "'");
  }
  return join(words, " ");
}

Finished run_program(const Command& command, const Interrupts& interrupts, const Running& running) {
  KeptProcess process{keeper_program(), command};
  const auto deadline = std::chrono::steady_clock::now() + running.limit;
  // The keeper holds the pipe too, so it closes only once the status is known.
  while (process.output_descriptor() >= 0 && std::chrono::steady_clock::now() < deadline) {
    std::array<pollfd, 2> watched{
        {{interrupts.descriptor(), POLLIN, 0}, {process.output_descriptor(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), 100);
    interrupts.check();
    const std::string printed = process.read_output();
    if (running.aloud) write_all(STDERR_FILENO, printed);
  }
  return {.status = process.end(), .output = process.output()};
}

}  // namespace ksweep
