#include "harness/journal/journal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <fstream>

#include "harness/core/columns.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/schema.h"

namespace ksweep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view line_start = R"({"crc32":")";

std::string frame(std::string_view payload) {
  const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(payload.data()), payload.size());
  return fmt::format(R"({}{:08x}","record":{}}})", line_start, checksum, payload);
}

/// Empty if the line is torn or damaged.
std::optional<std::string_view> unframe(std::string_view line) {
  static const std::size_t overhead = frame("").size();
  line = trim(line);
  if (line.size() < overhead) return std::nullopt;
  const std::string_view payload = line.substr(overhead - 1, line.size() - overhead);
  return frame(payload) == line ? std::optional{payload} : std::nullopt;
}

std::vector<fs::path> journals_in(const fs::path& directory) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator{directory, error}) {
    const std::string name = entry.path().filename();
    if (name.starts_with("journal") && name.ends_with(".jsonl")) paths.push_back(entry.path());
  }
  if (error) {
    throw InputError("cannot read {}: {}. Give the directory that `ksweep run -o` wrote",
                     directory.string(), error.message());
  }
  std::ranges::sort(paths);
  return paths;
}

Header read_header(const fs::path& path, std::string_view line) {
  try {
    const auto payload = unframe(line);
    if (!payload) throw FormatError("its checksum does not match");
    return decoding([&] {
      const Json json = parse_json(*payload);
      if (const std::int64_t format = json.at("format"); format > result_format) {
        throw InputError("{} has format {}, but this ksweep reads up to {}; upgrade it",
                         path.string(), format, result_format);
      }
      return decode_header(json);
    });
  } catch (const FormatError& error) {
    throw InputError(
        "{}:1 is not the header of a ksweep journal ({}); restore the file or move it away",
        path.string(), error.what());
  }
}

void adopt_header(JournalContents& contents, const fs::path& path, Header header) {
  contents.shards.insert(header.shard);
  if (!contents.results) {
    contents.results.emplace(Results{.header = std::move(header)});
    return;
  }
  std::vector<std::string> found = differences(contents.results->header.plan, header.plan);
  if (found.empty()) found = differences_of_build(contents.results->header, header);
  if (!found.empty()) {
    throw InputError("{} is of another sweep than the journals beside it ({}); move it",
                     path.string(), join(found, "; "));
  }
}

/// The raw samples end a record as ksweep writes it, and parsing them is most of the cost of one.
/// They stay in one that lacks its quartiles.
std::string without_samples(std::string_view payload) {
  const std::size_t start = payload.rfind(R"(,"samples_ns":[)");
  const bool ends_so = start != std::string_view::npos && payload.ends_with("]}}") &&
                       payload.rfind(R"(,"q1_ns":)", start) != std::string_view::npos &&
                       std::ranges::count(payload.substr(start), '"') == 4;
  return ends_so
             ? std::string{payload.substr(0, start)} + R"(,"samples_ns":[],"host_samples_ns":[]}})"
             : std::string{payload};
}

/// Within a journal the last line is the latest, whatever the clock said. `own` has its cases.
void adopt_record(Results& results, std::string_view line, Samples samples,
                  std::vector<bool>& own) {
  const auto payload = unframe(line);
  if (!payload) throw FormatError("its checksum does not match");
  Record record = decoding([&] {
    return decode_record(
        parse_json(samples == Samples::drop ? without_samples(*payload) : std::string{*payload}));
  });
  const auto index = results.grid().index_of(record.point);
  if (!index) throw FormatError("its case is not in the grid");
  own.resize(results.grid().size());
  for (const Record* const known : results.replicates_of(*index)) {
    if (!own[*index] && known->replicate == record.replicate && known->ended > record.ended) return;
  }
  own[*index] = true;
  record.point = results.grid().at(*index);
  if (samples == Samples::drop) drop_samples(record);
  results.add(*index, std::move(record));
}

/// What a kill in the middle of a write leaves at the end of a file.
bool is_torn(std::string_view last_line) {
  return !unframe(last_line) && line_start.starts_with(last_line.substr(0, line_start.size()));
}

InputError unreadable(const fs::path& path) {
  return InputError{"cannot read {}: {}. Check its permissions", path.string(), last_error()};
}

void read_journal(JournalContents& contents, const fs::path& path, Samples samples) {
  std::ifstream file{path, std::ios::binary};
  std::string line;
  std::vector<bool> own;
  auto& [lines_read, bytes_read] = contents.progress[path];
  file.seekg(bytes_read);
  for (std::size_t number = lines_read + 1; std::getline(file, line); ++number) {
    if (file.eof() && is_torn(line)) return;
    if (!file.eof()) {
      lines_read = number;
      bytes_read += std::ssize(line) + 1;
    }
    if (number == 1) {
      adopt_header(contents, path, read_header(path, line));
    } else if (contents.results && !trim(line).empty()) {
      try {
        adopt_record(*contents.results, line, samples, own);
      } catch (const FormatError& error) {
        contents.warnings.push_back(
            fmt::format("{}:{} is damaged ({}) and is left out; resuming runs its case again",
                        path.string(), number, error.what()));
      }
    }
  }
  if (!file.eof()) throw unreadable(path);
}

/// The text after the last newline, and where it starts.
std::pair<std::string, off_t> unfinished_line(const fs::path& path) {
  std::ifstream file{path, std::ios::binary};
  std::string line;
  off_t start = 0;
  while (std::getline(file, line) && !file.eof()) start += std::ssize(line) + 1;
  return {file.fail() ? "" : line, start};
}

}  // namespace

JournalContents read_journals(const fs::path& directory, Samples samples,
                              JournalContents contents) {
  for (const fs::path& path : journals_in(directory)) read_journal(contents, path, samples);
  if (contents.results) contents.results->merge();
  return contents;
}

std::optional<Header> read_first_header(const fs::path& directory) {
  for (const fs::path& path : journals_in(directory)) {
    std::ifstream file{path, std::ios::binary};
    std::string line;
    if (!std::getline(file, line) && !file.eof()) throw unreadable(path);
    if (!file.eof() || !is_torn(line)) return read_header(path, line);
  }
  return std::nullopt;
}

std::string missing_shards(const JournalContents& contents) {
  std::vector<std::string> missing;
  const std::int64_t count =
      contents.shards.empty() ? 1 : std::ranges::max(contents.shards, {}, &Shard::count).count;
  for (std::int64_t index = 0; count > 1 && index < std::min(count, max_shards); ++index) {
    if (!contents.shards.contains({index, count})) missing.push_back(std::to_string(index));
  }
  if (missing.empty() || contents.results->counts()[Outcome::pending] == 0) return "";
  return fmt::format(fmt::runtime(missing.size() == 1 ? "shard {} of {} has no journal"
                                                      : "shards {} of {} have no journal"),
                     first_line(join(missing, ", "), 400), count);
}

JournalWriter::JournalWriter(fs::path path, const Header& header)
    : path_(std::move(path)),
      file_(::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
  if (!file_) fail(last_error());
  const auto [line, start] = unfinished_line(path_);
  if (!line.empty() && !is_torn(line)) {
    write("\n");
    return;
  }
  if (!line.empty() && ::ftruncate(file_.get(), start) != 0) fail(last_error());
  if (start == 0) {
    write(frame(dump(encode_header(header))) + "\n");
    sync_directory(path_.parent_path());
  }
}

void JournalWriter::append(const Record& record) { write(frame(dump(record)) + "\n"); }

void JournalWriter::write(const std::string& bytes) {
  struct stat status{};
  if (!write_all(file_.get(), bytes) || ::fdatasync(file_.get()) != 0 ||
      ::fstat(file_.get(), &status) != 0) {
    fail(last_error());
  }
  if (status.st_nlink == 0) fail("it has been deleted");
}

void JournalWriter::fail(const std::string& reason) const {
  throw MachineError("cannot write {}: {}. Put that right, then repeat the command", path_.string(),
                     reason);
}

}  // namespace ksweep
