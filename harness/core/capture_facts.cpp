#include "harness/core/capture_facts.h"

#include <fmt/format.h>

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

/// The values that each setting may have. The worker's model_settings.py reads and sets them.
const std::map<std::string, std::vector<std::string>>& known_settings() {
  static const std::vector<std::string> flag{"true", "false"};
  static const std::map<std::string, std::vector<std::string>> settings{
      {"float32_matmul_precision", {"highest", "high", "medium"}},
      {"cudnn.allow_tf32", flag},
      {"cudnn.benchmark", flag},
      {"cudnn.enabled", flag},
      {"mkldnn.enabled", flag},
      {"deterministic", flag},
      {"allow_fp16_reduced_precision_reduction", flag},
      {"allow_bf16_reduced_precision_reduction", flag},
      {"allow_fp16_accumulation", flag}};
  return settings;
}

struct UnseenKind {
  std::string key;
  std::string one;
  std::string several;
};

const std::vector<UnseenKind>& unseen_kinds() {
  static const std::vector<UnseenKind> kinds{
      {"triton_launches", "Triton launch", "Triton launches"},
      {"graph_replays", "replay of a CUDA graph", "replays of CUDA graphs"},
      {"outside_calls", "call of code outside any operator", "calls of code outside any operator"}};
  return kinds;
}

void read_setting(CaptureFacts& facts, const std::string& name, const std::string& value) {
  require_known("setting", name, keys_of(known_settings()));
  require_known("value of " + name, lower(value), known_settings().at(name));
  facts.settings[name] = lower(value);
}

void read_unseen(CaptureFacts& facts, const std::string& key, const std::string& value) {
  require_known("kind of unseen call", key, map_each(unseen_kinds(), &UnseenKind::key));
  facts.unseen[key] += parse_count(key, value, 0, 1'000'000'000);
}

std::string line_of(const char* title, const auto& entries) {
  std::string line;
  for (const auto& [name, value] : entries) line += fmt::format(" {}={}", name, value);
  return line.empty() ? "" : title + line + "\n";
}

}  // namespace

std::string to_lines(const CaptureFacts& facts) {
  return line_of("settings:", facts.settings) + line_of("unseen:", facts.unseen) +
         (facts.between < std::chrono::microseconds{1}
              ? ""
              : fmt::format("between: {}us\n", facts.between.count() / 1000));
}

bool read_line(CaptureFacts& facts, std::string_view line) {
  const std::string_view title = line.substr(0, line.find(':') + 1);
  if (title != "settings:" && title != "unseen:" && title != "between:") return false;
  const std::string_view rest = trim(line.substr(0, line.find('#')).substr(title.size()));
  if (title == "between:") {
    facts.between += parse_duration(title, rest);
    return true;
  }
  for (const auto& [name, value] : named_words(rest))
    (title == "settings:" ? read_setting : read_unseen)(facts, name, value);
  return true;
}

std::string describe_unseen(const CaptureFacts& facts) {
  std::vector<std::string> parts;
  for (const UnseenKind& kind : unseen_kinds()) {
    if (const std::int64_t count = value_or(facts.unseen, kind.key, 0); count > 0)
      parts.push_back(with_commas(count) + " " + (count == 1 ? kind.one : kind.several));
  }
  return join(parts, " and ");
}

}  // namespace ksweep
