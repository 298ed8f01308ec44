#include "harness/loading/gpu_targets.h"

#include <fmt/format.h>

#include <array>
#include <regex>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {

Command extract_targets(Command& command) {
  constexpr std::array flags{"-gencode",           "--generate-code", "-arch",
                             "--gpu-architecture", "-code",           "--gpu-code"};
  Command targets;
  Command rest;
  bool is_value = false;
  for (const std::string& word : command) {
    const bool is_flag = contains(flags, word.substr(0, word.find('=')));
    (is_flag || is_value ? targets : rest).push_back(word);
    is_value = is_flag && word.find('=') == std::string::npos;
  }
  command = std::move(rest);
  return targets;
}

std::vector<Command> narrower_targets(const Command& targets, const Command& spares) {
  const std::string text = join(targets, " ") + " " + join(spares, " ");
  const std::regex specific{"sm_([0-9]+[af])"};
  Command together;
  for (std::sregex_iterator match{text.begin(), text.end(), specific}, end; match != end; ++match) {
    add_once(together, fmt::format("-gencode=arch=compute_{0},code=sm_{0}", match->str(1)));
  }
  std::vector<Command> choices;
  if (together.size() > 1) choices.push_back(together);
  for (const std::string& flag : together) choices.push_back({flag});
  std::erase(choices, targets);
  return choices;
}

}  // namespace ksweep
