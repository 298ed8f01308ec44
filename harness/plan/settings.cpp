#include "harness/plan/settings.h"

#include <fmt/format.h>

#include <limits>

#include "harness/core/errors.h"

namespace ksweep {
namespace {

using Text = std::string_view;

bool parse_switch(Text what, Text text) {
  if (text == "true" || text == "false") return text == "true";
  throw InputError(fmt::format("{} '{}' must be true or false", what, text));
}

}  // namespace

std::string parse_device(Text what, Text text) {
  if (text == "auto" || text == "cpu" || text == "cuda") return std::string{text};
  const auto index = text.starts_with("cuda:") ? parse_integer(text.substr(5)) : std::nullopt;
  if (index && *index >= 0 && *index < 128) return fmt::format("cuda:{}", *index);
  throw InputError(fmt::format("{} '{}' must be auto, cpu, cuda or cuda:N", what, text));
}

std::string method_setting(Method method) {
  return method == Method::blocked ? "auto" : std::string{name_of(method)};
}

Method parse_method(Text what, Text text) {
  for (const Method method : {Method::blocked, Method::events, Method::graph}) {
    if (text == method_setting(method)) return method;
  }
  throw InputError(fmt::format("{} '{}' must be auto, events or graph", what, text));
}

const std::vector<SettingKey>& setting_keys() {
  static const std::vector<SettingKey> keys{
      {"device", "DEVICE", "auto (default), cpu, cuda or cuda:N",
       [](Settings& to, Text what, Text text) { to.device = parse_device(what, text); }},
      {"timeout", "TIME", "Hard limit on preparing and timing one case (default 60s)",
       [](Settings& to, Text what, Text text) { to.timeout = parse_duration(what, text); }},
      {"budget", "TIME", "Sampling time for each case (default 500ms)",
       [](Settings& to, Text what, Text text) { to.budget = parse_duration(what, text); }},
      {"samples", "N", "Take exactly N samples, whatever the budget",
       [](Settings& to, Text what, Text text) {
         to.samples = parse_count(what, text, 1, 100'000);
       }},
      {"method", "METHOD",
       "On a GPU: auto (default) hides launches where it can; or events, or graph",
       [](Settings& to, Text what, Text text) { to.method = parse_method(what, text); }},
      {"trace", "", "Also record each case's kernels, or on the CPU its operators, untimed",
       [](Settings& to, Text what, Text text) { to.trace = parse_switch(what, text); }},
      {"counters", "", "Also read each case's hardware counters with Nsight Compute, untimed",
       [](Settings& to, Text what, Text text) { to.counters = parse_switch(what, text); }},
      {"memory-limit", "SIZE", "Cap on a worker's host or device memory, such as 2GiB",
       [](Settings& to, Text what, Text text) { to.memory_limit_bytes = parse_bytes(what, text); }},
      {"seed", "N", "Seed of the inputs (default 0)",
       [](Settings& to, Text what, Text text) {
         to.seed = parse_count(what, text, 0, std::numeric_limits<std::int64_t>::max());
       }},
      {"isolate", "", "Give each case its own process",
       [](Settings& to, Text what, Text text) { to.isolate = parse_switch(what, text); }},
      {"prune", "", "Infer oom or timeout for cases at least as large as one that had it",
       [](Settings& to, Text what, Text text) { to.prune = parse_switch(what, text); }},
  };
  return keys;
}

}  // namespace ksweep
