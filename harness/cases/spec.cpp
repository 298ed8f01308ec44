#include "harness/cases/spec.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "harness/core/case.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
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

/// The parts of dotted keys that stand between two dots. toml++ recurses once for each.
std::size_t inner_key_parts(std::string_view toml) {
  std::size_t count = 0;
  for (std::size_t dot = toml.find('.'); dot != std::string_view::npos;
       dot = toml.find('.', dot + 1)) {
    std::size_t end = std::min(toml.find_first_not_of(" \t", dot + 1), toml.size());
    if (const std::string_view rest = toml.substr(end);
        rest.starts_with('"') || rest.starts_with('\'')) {
      for (++end; end < toml.size() && toml[end] != rest[0]; ++end)
        end += rest[0] == '"' && toml[end] == '\\' ? 1 : 0;
    }
    const std::size_t next = toml.find_first_of(".,=\n]", end);
    count += next != std::string_view::npos && next > dot + 1 && toml[next] == '.' ? 1 : 0;
  }
  return count;
}

/// Of NAME, or of IMPL.NAME with one impl or several.
AxisText axis_text(const std::string& key, std::vector<std::string> items,
                   std::string origin = "") {
  const std::size_t dot = key.rfind('.');
  return {key.substr(dot + 1), std::move(items), std::move(origin),
          dot == std::string::npos ? std::vector<std::string>{} : split(key.substr(0, dot), ',')};
}

class SpecReader {
 public:
  explicit SpecReader(std::string name) : name_(std::move(name)) {}

  [[nodiscard]] Spec read(const toml::table& root) const {
    Spec spec;
    const std::map<std::string, std::string*> texts{
        {"scenario", &spec.definition.what}, {"description", &spec.description},
        {"args", &spec.definition.args},     {"flops", &spec.definition.flops},
        {"bytes", &spec.definition.bytes},   {"setup", &spec.definition.setup},
        {"cases", &spec.case_file}};
    for (const auto& [key, node] : in_file_order(root)) {
      if (texts.contains(key)) {
        *texts.at(key) = scalar(key, *node);
      } else if (key == "stmt") {
        spec.definition.statements = scalars(key, *node);
      } else if (key == "counter") {
        spec.settings.counter = parse_metrics(origin(*node) + key, scalars(key, *node));
      } else if (key == "fuzz") {
        spec.draws = parse_draw_count(origin(*node) + key, scalar(key, *node));
      } else if (key == "fuzzer") {
        spec.fuzzer = fuzzer(*node);
      } else if (key == "axes") {
        spec.axes = axes("[axes]", *node);
      } else if (key == "exclude") {
        spec.exclusions = exclusions(*node);
      } else {
        setting(key, *node).assign(spec.settings, origin(*node) + key, scalar(key, *node));
      }
    }
    if (spec.definition.what.empty() && spec.definition.statements.empty()) {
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
    throw InputError("{}a value of {} must be text, a number, true or false", origin(node), key);
  }

  /// One value, or an array of them.
  [[nodiscard]] std::vector<std::string> scalars(const std::string& key,
                                                 const toml::node& node) const {
    const toml::array* const list = node.as_array();
    if (list == nullptr) return {scalar(key, node)};
    return map_each(*list, [&](const toml::node& item) { return scalar(key, item); });
  }

  [[nodiscard]] std::vector<Entry> entries(std::string_view heading, const toml::node& node) const {
    if (const toml::table* const table = node.as_table()) return in_file_order(*table);
    throw InputError("{}expected a table; write {} and then lines of NAME = VALUE", origin(node),
                     heading);
  }

  [[nodiscard]] std::vector<AxisText> axes(std::string_view heading, const toml::node& node) const {
    std::vector<AxisText> result;
    for (const auto& [key, values] : entries(heading, node)) {
      if (!values->is_table()) {
        result.push_back(axis_text(key, scalars(key, *values), origin(*values)));
        continue;
      }
      for (const auto& [name, own] : entries(heading, *values))
        result.push_back(
            axis_text(fmt::format("{}.{}", key, name), scalars(name, *own), origin(*own)));
    }
    return result;
  }

  /// An array stands for the list of its expressions.
  [[nodiscard]] std::vector<Formula> formulas(std::string_view heading,
                                              const toml::node& node) const {
    std::vector<Formula> result;
    for (const auto& [key, value] : entries(heading, node)) {
      const std::string text = join(scalars(key, *value), ", ");
      result.push_back({key, value->is_array() ? "[" + text + "]" : text, origin(*value)});
    }
    return result;
  }

  [[nodiscard]] FuzzedTensor tensor(const std::string& name, const toml::node& node) const {
    FuzzedTensor result{.name = name};
    for (Formula& part : formulas("[fuzzer.tensors." + name + "]", node)) {
      require_known("key", part.name, tensor_parts, part.origin);
      const std::string key = std::exchange(part.name, name + "." + part.name);
      result.parts.emplace(key, std::move(part));
    }
    if (!result.parts.contains("sizes")) {
      throw InputError("{}tensor {} needs sizes = [...]", origin(node), name);
    }
    return result;
  }

  [[nodiscard]] Fuzzer fuzzer(const toml::node& node) const {
    Fuzzer result;
    for (const auto& [key, part] : entries("[fuzzer.parameters]", node)) {
      if (key == "parameters") {
        result.parameters = formulas("[fuzzer.parameters]", *part);
      } else if (key == "constraints") {
        result.constraints = formulas("[fuzzer.constraints]", *part);
      } else if (key == "tensors") {
        for (const auto& [name, parts] : entries("[fuzzer.tensors.NAME]", *part)) {
          result.tensors.push_back(tensor(name, *parts));
        }
      } else {
        throw InputError(origin(*part) + unknown_name("part of a fuzzer", key,
                                                      {"parameters", "constraints", "tensors"}));
      }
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
    std::vector<std::string> known{"scenario", "description", "axes",   "exclude", "args",
                                   "flops",    "bytes",       "stmt",   "setup",   "fuzz",
                                   "fuzzer",   "cases",       "counter"};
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
  if (constexpr std::size_t most = 2000; inner_key_parts(toml) > most) {
    throw InputError(
        "{} has dotted names with over {} parts in all; shorten them, and keep long code in a .py "
        "file",
        name, with_commas(most));
  }
  try {
    return SpecReader{name}.read(toml::parse(toml, name));
  } catch (const toml::parse_error& error) {
    throw InputError(
        "{}:{}: not valid TOML: {}. A spec is UTF-8, and its text, ranges and units go in straight "
        "quotes: \"1..64:x2\"",
        name, error.source().begin.line, error.description());
  }
}

Spec read_spec(const std::filesystem::path& path) {
  Spec spec = parse_spec(read_input_file(path), path);
  if (!spec.definition.file().empty()) {
    spec.definition.what = path.parent_path() / spec.definition.what;
  }
  if (!spec.case_file.empty()) spec.case_file = path.parent_path() / spec.case_file;
  return spec;
}

std::int64_t parse_draw_count(std::string_view what, std::string_view text) {
  return parse_count(what, text, 1, max_axis_values);
}

void apply_axis_flags(Spec& spec, const std::vector<std::string>& flags) {
  std::set<std::string> seen;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.find('=');
    if (equals == std::string::npos) {
      throw InputError("-a '{}' has no values; write NAME=VALUES, such as -a n=1..64:x2", flag);
    }
    AxisText axis = axis_text(std::string{trim(flag.substr(0, equals))}, {flag.substr(equals + 1)});
    if (!seen.insert(axis.name).second) {
      throw InputError("axis {} is given twice; put all its values in one -a, between commas",
                       axis.name);
    }
    const auto given = std::ranges::find(spec.axes, axis.name, &AxisText::name);
    (given == spec.axes.end() ? spec.axes.emplace_back() : *given) = std::move(axis);
  }
}

}  // namespace ksweep
