#include "harness/loading/functions.h"

#include <algorithm>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

/// Where the first unescaped `close` ends, or else the code.
std::size_t end_of(std::string_view code, std::size_t from, char close) {
  while (from < code.size() && code[from] != close) from += code[from] == '\\' ? 2 : 1;
  return from + 1;
}

/// Its words and brackets, without comments, directives and literals.
std::vector<std::string> tokens_of(std::string_view code) {
  std::vector<std::string> tokens;
  for (std::size_t at = 0; at < code.size();) {
    const std::string_view rest = code.substr(at);
    if (rest.starts_with("//") || rest[0] == '#') {
      at = end_of(code, at, '\n');
    } else if (rest.starts_with("/*")) {
      at = std::min(code.find("*/", at + 2), code.size()) + 2;
    } else if (rest[0] == '"' || rest[0] == '\'') {
      at = end_of(code, at + 1, rest[0]);
    } else if (is_word(rest.substr(0, 1), ":")) {
      const bool is_number = std::isdigit(static_cast<unsigned char>(rest[0])) != 0;
      const auto belongs = [&](char next) { return is_word({&next, 1}, is_number ? ":'" : ":"); };
      at += tokens.emplace_back(rest.begin(), std::ranges::find_if_not(rest, belongs)).size();
    } else if (std::string_view{"{}(;="}.find(code[at++]) != std::string_view::npos) {
      tokens.emplace_back(1, rest[0]);
    }
  }
  return tokens;
}

/// Of the function whose body follows these tokens; empty if it is not one that is wanted.
std::string name_in(const std::vector<std::string>& head) {
  const auto bracket = std::ranges::find(head, "(");
  const auto disqualifies = [](const std::string& word) {
    return contains(std::array{"static", "inline", "template", "__global__", "__device__", "="},
                    word);
  };
  const auto is_tensor = [](const std::string& word) { return has_text(word, "Tensor"); };
  if (bracket - head.begin() < 2 || std::any_of(head.begin(), bracket, disqualifies) ||
      std::none_of(bracket, head.end(), is_tensor) || bracket[-1].find(':') != std::string::npos)
    return "";
  return bracket[-1];
}

}  // namespace

std::vector<std::string> functions_over_tensors(std::string_view code) {
  std::vector<std::string> names;
  std::vector<std::string> scopes;  // What each open namespace adds to a name.
  std::vector<std::string> head;
  int depth = 0;  // Of the braces within those.
  for (const std::string& token : tokens_of(code)) {
    if (depth > 0) {
      depth += static_cast<int>(token == "{") - static_cast<int>(token == "}");
    } else if (token == "{" && (contains(head, "namespace") || join(head, "") == "extern")) {
      scopes.push_back(head.back() == "namespace" || head.back() == "extern" ? ""
                                                                             : head.back() + "::");
    } else if (token == "{") {
      if (const std::string name = name_in(head); !name.empty())
        names.push_back(join(scopes, "") + name);
      depth = 1;
    } else if (token == "}" && !scopes.empty()) {
      scopes.pop_back();
    } else if (token != ";") {
      head.push_back(token);
      continue;
    }
    head.clear();
  }
  return names;
}

}  // namespace ksweep
