#include "harness/core/definition.h"

#include <array>
#include <string_view>
#include <utility>

#include "harness/core/text.h"

namespace ksweep {
namespace {

using enum Definition::Kind;

/// The kind of file that `what` names, and where its path ends.
std::pair<Definition::Kind, std::size_t> find_file(const std::string& what) {
  constexpr std::array<std::pair<std::string_view, Definition::Kind>, 5> extensions{
      {{".py", python}, {".cpp", source}, {".cc", source}, {".cu", source}, {".so", plugin}}};
  for (const std::size_t end : {what.size(), what.rfind(':')}) {
    for (const auto& [extension, kind] : extensions) {
      if (std::string_view{what}.substr(0, end).ends_with(extension)) return {kind, end};
    }
  }
  for (const char* const extension : {".ops", ".txt", ".log", ".json", ".gz"}) {
    if (lower(what).ends_with(extension) && !what.starts_with("aten::"))
      return {recording, what.size()};
  }
  return {built_in, 0};
}

}  // namespace

Definition::Kind Definition::kind() const {
  if (script) return Kind::script;
  if (what.empty()) return statement;
  const Kind of_file = find_file(what).first;
  return of_file == built_in && has_text(what, "::") ? operation : of_file;
}

bool Definition::calls_operators() const { return kind() == operation || kind() == recording; }

bool Definition::needs_python() const {
  const auto is_python = [](const auto& impl) { return find_file(impl.second).first != source; };
  // A model makes its calls from Python. And a Python impl, which would have every call made from
  // there, must not change the times of the calls that it leaves alone.
  return kind() == python || kind() == statement || kind() == recording || script ||
         names_interpreters() || (calls_operators() && std::ranges::any_of(impls, is_python));
}

std::vector<std::string> Definition::environment_names() const {
  return environments.empty() ? std::vector<std::string>{""} : keys_of(environments);
}

std::string Definition::file() const {
  return script ? what : what.substr(0, find_file(what).second);
}

std::string Definition::name_in_file() const {
  const std::size_t end = find_file(what).second;
  return script || end == 0 || end == what.size() ? "" : what.substr(end + 1);
}

}  // namespace ksweep
