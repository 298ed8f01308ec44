#include "harness/plan/spec.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <set>

#include "harness/core/case.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using Entry = std::pair<std::string, const toml::node*>;

/// toml++ sorts keys by name, but the order of the axes is the order of a result's dimensions.
std::vector<Entry> in_file_order(const toml::table& table) {
  std::vector<Entry> entries;
  for (const auto& [key, node] : table) entries.emplace_back(key.str(), &node);
  std::ranges::sort(entries, [](const Entry& left, const Entry& right) {
    return left.second->source().begin < right.second->source().begin;
  });
  return entries;
}

class SpecReader {
 public:
  explicit SpecReader(std::string name) : name_(std::move(name)) {}

  [[nodiscard]] Spec read(const toml::table& root) const {
    Spec spec;
    for (const auto& [key, node] : in_file_order(root)) {
      if (key == "scenario") {
        spec.scenario = scalar(key, *node);
      } else if (key == "description") {
        spec.description = scalar(key, *node);
      } else if (key == "axes") {
        spec.axes = axes("[axes]", *node);
      } else if (key == "exclude") {
        spec.exclusions = exclusions(*node);
      } else {
        setting(key, *node).assign(spec.settings, origin(*node) + key, scalar(key, *node));
      }
    }
    if (spec.scenario.empty()) {
      throw InputError(name_ +
                       " names no scenario; start it with a line such as scenario = \"matmul\"");
    }
    return spec;
  }

 private:
  [[nodiscard]] std::string origin(const toml::node& node) const {
    return fmt::format("{}:{}: ", name_, node.source().begin.line);
  }

  [[nodiscard]] std::string scalar(const std::string& key, const toml::node& node) const {
    if (const auto* const text = node.as_string()) return std::string{trim(text->get())};
    if (const auto* const integer = node.as_integer()) return to_text(integer->get());
    if (const auto* const real = node.as_floating_point()) return to_text(real->get());
    if (const auto* const flag = node.as_boolean()) return to_text(flag->get());
    throw InputError(
        fmt::format("{}a value of {} must be text, a number, true or false", origin(node), key));
  }

  [[nodiscard]] std::vector<AxisText> axes(std::string_view heading, const toml::node& node) const {
    const toml::table* const table = node.as_table();
    if (table == nullptr) {
      throw InputError(fmt::format("{}expected a table; write {} and then lines such as n = [1, 2]",
                                   origin(node), heading));
    }
    std::vector<AxisText> result;
    for (const auto& [key, values] : in_file_order(*table)) {
      std::vector<std::string> items;
      if (const toml::array* const list = values->as_array()) {
        for (const toml::node& item : *list) items.push_back(scalar(key, item));
      } else {
        items.push_back(scalar(key, *values));
      }
      result.push_back({.name = key, .values = join(items, ","), .origin = origin(*values)});
    }
    return result;
  }

  [[nodiscard]] std::vector<std::vector<AxisText>> exclusions(const toml::node& node) const {
    const toml::array* const list = node.as_array();
    if (list == nullptr) {
      throw InputError(origin(node) + "exclude is a list of tables; start each with [[exclude]]");
    }
    std::vector<std::vector<AxisText>> result;
    for (const toml::node& entry : *list) {
      result.push_back(axes("[[exclude]]", entry));
      if (result.back().empty()) {
        throw InputError(origin(entry) +
                         "an empty [[exclude]] matches every case; give it an axis or remove it");
      }
    }
    return result;
  }

  [[nodiscard]] const SettingKey& setting(const std::string& key, const toml::node& node) const {
    std::vector<std::string> known{"scenario", "description", "axes", "exclude"};
    for (const SettingKey& candidate : setting_keys()) {
      if (candidate.name == key) return candidate;
      known.push_back(candidate.name);
    }
    throw InputError(origin(node) + unknown_name("key", key, known));
  }

  std::string name_;
};

}  // namespace

Spec parse_spec(std::string_view toml, const std::string& name) {
  if (toml.find('\0') != std::string_view::npos) {
    throw InputError(name + " is UTF-16 or binary; save it as UTF-8");
  }
  try {
    return SpecReader{name}.read(toml::parse(toml, name));
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format(
        "{}:{}: not valid TOML: {}. A spec is UTF-8, and its text, ranges and units go in straight "
        "quotes: \"1..64:x2\"",
        name, error.source().begin.line, error.description()));
  }
}

Spec read_spec(const std::filesystem::path& path) { return parse_spec(read_file(path), path); }

void apply_axis_flags(Spec& spec, const std::vector<std::string>& flags) {
  std::set<std::string> seen;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.find('=');
    if (equals == std::string::npos) {
      throw InputError(
          fmt::format("-a '{}' has no values; write NAME=VALUES, such as -a n=1..64:x2", flag));
    }
    AxisText axis{.name = std::string{trim(flag.substr(0, equals))},
                  .values = flag.substr(equals + 1)};
    if (!seen.insert(axis.name).second) {
      throw InputError(fmt::format(
          "axis {} is given twice; put all its values in one -a, between commas", axis.name));
    }
    const auto given = std::ranges::find(spec.axes, axis.name, &AxisText::name);
    (given == spec.axes.end() ? spec.axes.emplace_back() : *given) = std::move(axis);
  }
}

}  // namespace ksweep
