#include "harness/recordings/ops_file.h"

#include "harness/cases/jobs.h"
#include "harness/core/dtypes.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/arguments.h"
#include "harness/expression/descriptors.h"

namespace ksweep {
namespace {

/// The reason that stands for a call's arguments is free text.
std::string_view without_comment(std::string_view line) {
  if (line.substr(line.find('(') + 1).starts_with(skip_mark)) return line;
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (quote == 0 && line[i] == '#') return line.substr(0, i);
    if (quote == 0 ? line[i] == '\'' || line[i] == '"' : line[i] == quote)
      quote = quote == 0 ? line[i] : '\0';
  }
  return line;
}

void read_origin(ListedCall& listed, std::string_view text) {
  for (const auto& [key, value] : named_words(text)) {
    require_known("word after a call", key, {"phase", "module"});
    if (key == "phase") require_known("phase", value, {phase_names.begin(), phase_names.end()});
    if (key == "module" && contains(split(value, '/'), "")) {
      throw InputError(
          "module={} lacks a name; write classes from the outermost on, like Block/Linear",
          first_line(value, 60));
    }
    (key == "phase" ? listed.phase : listed.modules) = value;
  }
}

}  // namespace

std::string to_ops_file(const CallList& list, const std::string& origin) {
  std::string text = fmt::format("# {}\n{}# calls  dtype     pass  operator\n",
                                 first_line(origin, 2000), to_lines(list.facts));
  for (const ListedCall& call : list.calls()) {
    text += fmt::format("{:>7}  {:<8}  {:<4}  {}({}){}{}\n", call.calls, call.dtype, call.pass,
                        call.op, call.args, call.phase.empty() ? "" : "  phase=" + call.phase,
                        call.modules.empty() ? "" : " module=" + call.modules);
  }
  return text;
}

ListedCall parse_ops_line(std::string_view line) {
  const std::size_t open = line.find('(');
  std::string head = first_line(line.substr(0, open), 200);
  std::vector<std::string> words = split(head, ' ');
  std::erase(words, "");
  if (open == std::string_view::npos || words.empty() || !contains(words.back(), ':')) {
    throw InputError("'{}' is not a call; write one like: 4 float32 fwd aten::relu(randn(8, 64))",
                     first_line(line, 60));
  }
  line = trim(without_comment(line));
  const std::size_t close = line.rfind(')');
  if (close == std::string_view::npos || close < open ||
      line.find_first_of("(,[", close) != std::string_view::npos ||
      (close + 1 < line.size() && !contains(line.substr(close), '=')))
    throw InputError("this call does not end with ')'; restore the line, or remove it");
  ListedCall listed{.op = words.back(),
                    .args = std::string{trim(line.substr(open + 1, close - open - 1))}};
  read_origin(listed, line.substr(close + 1));
  if (listed.op.ends_with(".default")) listed.op.resize(listed.op.rfind('.'));
  words.pop_back();
  std::map<std::string, std::string> given;
  const auto only_one = [&given](const std::string& what, const std::string& word) {
    if (const auto [first, is_new] = given.emplace(what, word); !is_new) {
      throw InputError("this call has both '{}' and '{}' as its {}; keep one, or write two lines",
                       first->second, word, what);
    }
    return word;
  };
  for (const std::string& word : words) {
    if (contains(pass_axis().choices, word)) {
      listed.pass = only_one("pass", word);
    } else if (contains(dtype_names, plain_dtype(word))) {
      listed.dtype = plain_dtype(only_one("dtype", word));
    } else if (const auto count = parse_integer(word); count >= 0 && &word == words.data()) {
      listed.calls = count.value_or(0);
    } else {
      throw InputError(
          "'{}' is not a number of calls, a dtype or a pass; write them like: 1024 float32 fwd",
          word);
    }
  }
  if (listed.args.starts_with(skip_mark)) return listed;
  std::vector<Datum> arguments = evaluate_descriptors(listed.args);
  assign_dtype(arguments, listed.dtype, /*recast=*/false);
  listed.args = to_descriptors(arguments, listed.dtype);
  return listed;
}

}  // namespace ksweep
