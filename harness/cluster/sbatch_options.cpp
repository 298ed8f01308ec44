#include "harness/cluster/sbatch_options.h"

#include <algorithm>
#include <regex>

#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

/// A space before a flag's name starts another option, unless it is within a quoted value.
SbatchOptions split_flag(std::string rest) {
  const std::regex next{R"([ \t]+(?=--?[A-Za-z]))"};
  const std::regex quoted{R"(^(-[-\w]+[= ])(["'])(.*?)\2(?:[ \t]+(?=--?[A-Za-z])|$))"};
  if (!std::regex_search(rest, next)) return {rest};
  SbatchOptions options;
  for (std::smatch match; !rest.empty(); rest = match.empty() ? "" : match.suffix().str()) {
    if (std::regex_search(rest, match, quoted)) {
      options.push_back(match.str(1) + match.str(3));
    } else {
      options.push_back(std::regex_search(rest, match, next) ? match.prefix().str() : rest);
    }
  }
  return options;
}

/// As in --gres=gpu:h100:4 or --gpus=4.
std::int64_t gpus_in(const SbatchOptions& options) {
  const std::regex count{
      R"(^(?:--gres[= ].*gpu:|--gpus[-a-z]*[= ]|-G ?)(?:[^:,]+:)?([0-9]{1,3})(?:,|$))"};
  std::int64_t gpus = 1;
  for (const std::string& option : options) {
    if (std::smatch match; std::regex_search(option, match, count)) gpus = std::stoi(match.str(1));
  }
  return gpus;
}

}  // namespace

SbatchOptions split_options(const std::vector<std::string>& flags) {
  SbatchOptions options;
  for (const std::string& flag : flags) {
    if (!flag.starts_with('-') || flag.find_first_of("\r\n") != std::string::npos ||
        flag.size() > 4096) {
      throw InputError(
          "--sbatch '{}' must be one option or several, on one line of up to 4,096 bytes, such as "
          "--sbatch=--gres=gpu:1",
          first_line(flag, 80));
    }
    append(options, split_flag(flag));
  }
  return options;
}

bool gives_any(const SbatchOptions& options, std::initializer_list<const char*> names) {
  return std::ranges::any_of(options, [&](const std::string& option) {
    return std::ranges::any_of(names, [&](const char* name) { return option.starts_with(name); });
  });
}

CpuRequest cpus_for(const Settings& settings, std::int64_t jobs, std::int64_t threads,
                    const SbatchOptions& options) {
  if (gives_any(options, {"-c", "--cpus-per-", "--mincpus", "-n", "--ntasks", "--exclusive"}) ||
      !variable("SBATCH_CPUS_PER_GPU").empty()) {
    return {};
  }
  const bool on_cpu = settings.device == "cpu" || jobs > 1;
  const std::int64_t gpus =
      settings.device == "cuda:all" ? gpus_in(options) : std::ssize(split_devices(settings.device));
  // Autograd has a thread of its own for a GPU.
  const std::int64_t busy = on_cpu ? jobs * threads : gpus * (threads + 1);
  const bool says_which_threads =
      gives_any(options, {"--hint", "--threads-per-core", "-B", "--extra-node-info"}) ||
      !variable("SLURM_HINT").empty();
  return {.count = busy + 1, .whole_cores = jobs * threads > 1 && !says_which_threads};
}

}  // namespace ksweep
