#include "harness/recordings/recording.h"

#include <zlib.h>

#include <memory>

#include "harness/cases/delimited.h"
#include "harness/core/descriptor.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/recordings/operator_log.h"
#include "harness/recordings/ops_file.h"
#include "harness/recordings/profiler_trace.h"

namespace ksweep {
namespace {

constexpr std::uintmax_t largest_trace = std::uintmax_t{4} << 30U;

bool is_trace(const fs::path& path) {
  return extension_of(path) == ".json" || extension_of(path) == ".gz";
}

InputError too_large() {
  return InputError{"it is past the limit of {} for a trace; profile fewer steps",
                    format_bytes(largest_trace)};
}

/// zlib passes a file that is not compressed through as it is.
ReadBytes open_trace(const fs::path& path) {
  const std::shared_ptr<gzFile_s> file{gzopen(path.c_str(), "rbe"), gzclose};
  if (file == nullptr)
    throw InputError("it cannot be read: {}. Check its permissions", last_error());
  return [file](std::span<char> buffer) {
    const int count = gzread(file.get(), buffer.data(), buffer.size());
    int error = Z_OK;
    gzerror(file.get(), &error);
    if (error == Z_BUF_ERROR) throw InputError(cut_short);
    if (count < 0) throw InputError("its compressed data are damaged; copy it again");
    return static_cast<std::size_t>(count);
  };
}

/// Unpacking takes a tenth of the time of parsing, so these faults are found first.
void require_whole(const ReadBytes& read) {
  std::vector<char> block(std::size_t{1} << 20U);
  std::uintmax_t total = 0;
  std::string ends;  // Its first and last letters, but for blanks.
  while (const std::size_t count = read(block)) {
    total += count;
    if (total > largest_trace) throw too_large();
    const std::string_view text = trim({block.data(), count});
    if (!text.empty()) ends = {ends.empty() ? text.front() : ends[0], text.back()};
  }
  if (ends.empty() || (ends[0] == '{' && ends[1] != '}') || (ends[0] == '[' && ends[1] != ']'))
    throw InputError(cut_short);
}

}  // namespace

CallList parse_call_lines(std::string_view bytes, const std::string& name) {
  CallList list;
  std::string op;  // In a log, that of the rows that follow.
  const std::string text = normalise_text(bytes, name);
  std::size_t number = 0;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = trim(std::string_view{text}.substr(start, end - start));
    start = end + 1;
    ++number;
    if (line.empty() || line.starts_with('#') || line.starts_with("```")) continue;
    try {
      if (line.starts_with("Operator:")) {
        op = logged_operator(line.substr(9));
      } else if (line.starts_with("cnt:")) {
        if (op.empty()) throw InputError("this row has no line 'Operator: NAME' above it; add one");
        list.add(parse_logged_call(op, line.substr(4)));
      } else if (op.empty()) {
        if (!read_line(list.facts, line)) list.add(parse_ops_line(line));
      } else {
        throw InputError(
            "'{}' is not a line of an operator log, whose lines start with Operator: or cnt:; "
            "remove it",
            first_line(line, 60));
      }
    } catch (const InputError& error) {
      const bool may_be_a_table =
          list.calls().empty() && op.empty() && !lower(name).ends_with(".ops");
      throw InputError(
          "{}:{}: {}{}", name, number, error.what(),
          may_be_a_table ? ". For a table of shapes, run a scenario with --cases FILE" : "");
    }
  }
  if (list.calls().empty()) throw InputError("{} has no call; capture or log it again", name);
  return list;
}

void require_readable_size(const fs::path& path) {
  if (!is_trace(path)) {
    read_input_file(path);
  } else if (fs::file_size(path) > largest_trace) {
    throw InputError("{}: {}", path.string(), too_large().what());
  }
}

CallList read_recording(const fs::path& path) {
  if (!is_trace(path)) return parse_call_lines(read_input_file(path), path);
  try {
    require_whole(open_trace(path));
    return parse_profiler_trace(open_trace(path));
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

}  // namespace ksweep
