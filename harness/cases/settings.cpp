#include "harness/cases/settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "profiling/nsight/metrics.h"

namespace ksweep {
namespace {

using Text = std::string_view;

template <auto member, auto parse, std::int64_t... bounds>
void read(Settings& settings, Text what, Text text) {
  settings.*member = parse(what, text, bounds...);
}

bool parse_level(Text what, Text text) {
  if (text == "default" || text == "strict") return text == "strict";
  throw InputError("{} '{}' must be default or strict", what, text);
}

bool parse_switch(Text what, Text text) {
  if (text == "true" || text == "false") return text == "true";
  throw InputError("{} '{}' must be true or false", what, text);
}

}  // namespace

std::string parse_device(Text what, Text text) {
  if (text == "auto" || text == "cpu" || text == "cuda" || text == "cuda:all")
    return std::string{text};
  std::vector<std::string> devices;
  for (const std::string& part : split(text, ',')) {
    const auto index = parse_integer(part.substr(part.starts_with("cuda:") ? 5 : 0));
    if (!text.starts_with("cuda:") || !index || *index < 0 || *index >= 128) {
      throw InputError("{} '{}' must be auto, cpu, cuda, cuda:N,... or cuda:all", what, text);
    }
    devices.push_back(fmt::format("cuda:{}", *index));
    if (std::ranges::count(devices, devices.back()) > 1)
      throw InputError("{} '{}' repeats a GPU; give each once", what, text);
  }
  return join(devices, ",");
}

std::vector<std::string> split_devices(const std::string& devices) {
  return split(devices == "cuda:all" ? "cuda:0" : devices, ',');
}

std::vector<std::string> parse_metrics(Text what, std::vector<std::string> names) {
  for (const std::string& name : names) {
    if (const std::string flaw = profiling::flaw_of(name); !flaw.empty())
      throw InputError("{} '{}' {}", what, first_line(name, 200), flaw);
    if (std::ranges::count(names, name) > 1)
      throw InputError("{} '{}' is repeated; give each metric once", what, name);
  }
  return names;
}

std::vector<std::int64_t> decision_points(const Settings& settings) {
  std::vector<std::int64_t> counts{settings.replicates};
  while ((!settings.compare.empty() || settings.tuning) && counts.back() > 1 &&
         counts.back() < settings.max_replicates) {
    counts.push_back(std::min(2 * counts.back(), settings.max_replicates));
  }
  return counts;
}

void require_cpu_settings(const Settings& settings) {
  if (!settings.counters && settings.method < Method::graph) return;
  throw InputError(
      "{} needs a GPU, and this run is on the CPU; leave it out",
      settings.counters ? "--counters" : "--method " + method_setting(settings.method));
}

std::string method_setting(Method method) {
  return method == Method::blocked ? "auto" : to_text(method);
}

Method parse_method(Text what, Text text) {
  for (const Method method : {Method::blocked, Method::events, Method::graph, Method::cupti}) {
    if (text == method_setting(method)) return method;
  }
  throw InputError("{} '{}' must be auto, events, graph or cupti", what, text);
}

const std::vector<SettingKey>& setting_keys() {
  static const std::vector<SettingKey> keys{
      {"device", "DEVICE",
       "`auto` (the default), `cpu`, `cuda`, `cuda:N`, a list such as `cuda:0,2`, or `cuda:all`.",
       read<&Settings::device, parse_device>},
      {"timeout", "TIME",
       "End a case that takes longer than this to prepare and time (default 60s).",
       read<&Settings::timeout, parse_duration>},
      {"budget", "TIME", "About how long to take samples of each case (default 500ms).",
       read<&Settings::budget, parse_duration>},
      {"samples", "N", "Take exactly N samples of each case, whatever the budget.",
       read<&Settings::samples, parse_count, 1, 100'000>},
      {"compare", "AXIS",
       "Let the values of this axis take turns in several fresh processes, so that `compare` can "
       "judge each of them against the first.",
       [](Settings& to, Text /*what*/, Text text) { to.compare = text; }},
      {"replicates", "N",
       "Time every case in N fresh processes (default 1, or 5 if the arms take turns, as with "
       "`--compare`).",
       read<&Settings::replicates, parse_count, 1, 1000>},
      {"max-replicates", "N",
       "Add replicates to an undecided comparison until it has this many (default 20).",
       read<&Settings::max_replicates, parse_count, 1, 1000>},
      {"effect", "PERCENT", "The smallest change that counts as faster or slower (default 2%).",
       read<&Settings::effect, parse_percent>},
      {"method", "METHOD",
       "How to time a GPU. `auto` (the default) leaves out the time of launching kernels where it "
       "can. The other methods are `events`, `graph` and `cupti`.",
       read<&Settings::method, parse_method>},
      {"check", "LEVEL",
       "`default` or `strict`. The strict check gives each timed call new input values, and also "
       "tries extreme values.",
       read<&Settings::strict, parse_level>},
      {"check-timeout", "TIME",
       "The time limit for each call that a check makes. The default grows with the case's size, "
       "from 10s up to `--timeout`.",
       read<&Settings::check_timeout, parse_duration>},
      {"trace", "",
       "Record each case's kernels, or on the CPU its operators, in a call that is not timed.",
       read<&Settings::trace, parse_switch>},
      {"counters", "",
       "Read each case's hardware counters with Nsight Compute, in calls that are not timed.",
       read<&Settings::counters, parse_switch>},
      {"memory-limit", "SIZE",
       "Limit a worker's memory on the device that it times, for example to `2GiB`.",
       read<&Settings::memory_limit_bytes, parse_bytes>},
      {"seed", "N", "The seed of the random inputs and of fuzzed shapes (default 0).",
       read<&Settings::seed, parse_count, 0, INT64_MAX>},
      {"isolate", "", "Run each case in a new process.", read<&Settings::isolate, parse_switch>},
      {"prune", "",
       "Do not run a case that is at least as large as one that ran out of memory or time. Give it "
       "the same outcome. Only monotone axes count as sizes.",
       read<&Settings::prune, parse_switch>},
  };
  return keys;
}

}  // namespace ksweep
