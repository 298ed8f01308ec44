#include "harness/journal/journal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <span>

#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/journal/migration.h"
#include "harness/journal/schema.h"
#include "harness/journal/sources.h"

namespace ksweep {
namespace {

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

Json parse_line(std::string_view line, Samples samples) {
  const auto payload = unframe(line);
  if (!payload) throw FormatError("its checksum does not match");
  return parse_json(samples == Samples::drop ? without_samples(*payload) : std::string{*payload});
}

/// A record that only revises the verdict on an earlier one repeats its figures, without its
/// samples.
void pass_on_samples(const Record& earlier, Record& later) {
  if (!earlier.timing || !later.timing || !later.timing->samples_ns.empty() ||
      later.timing->median_ns != earlier.timing->median_ns)
    return;
  later.timing->samples_ns = earlier.timing->samples_ns;
  later.timing->host_samples_ns = earlier.timing->host_samples_ns;
}

/// Within a journal the last line is the latest, whatever the clock said. `own` has its cases.
void adopt_record(Results& results, const CaseMap& cases, Record record, std::vector<bool>& own) {
  const auto index = cases.find(std::move(record.point));
  if (!index) throw FormatError("its case is not in the grid");
  for (const Source& source : record.sources) results.sources.emplace(source, *index);
  if (results.header.plan.settings.tuning) migrate_tuned_record(record);
  own.resize(results.grid().size());
  for (const Record* const known : results.replicates_of(*index)) {
    if (known->turn() != record.turn()) continue;
    if (own[*index] || known->ended <= record.ended) {
      pass_on_samples(*known, record);
      continue;
    }
    Record later = *known;
    pass_on_samples(record, later);
    results.add(*index, std::move(later));
    return;
  }
  own[*index] = true;
  record.point = results.grid().at(*index);
  results.add(*index, std::move(record));
}

/// What a kill in the middle of a write leaves at the end of a file.
bool is_torn(std::string_view last_line) {
  return !unframe(last_line) && line_start.starts_with(last_line.substr(0, line_start.size()));
}

InputError unreadable(const fs::path& path) {
  return InputError{"cannot read {}: {}. Check its permissions", path.string(), last_error()};
}

/// Empty while the journal has none.
std::optional<Header> first_line_of(const fs::path& path) {
  std::ifstream file{path, std::ios::binary};
  std::string line;
  if (!std::getline(file, line) && !file.eof()) throw unreadable(path);
  if (file.eof() && is_torn(line)) return std::nullopt;
  return read_header(path, line);
}

/// Its place among the headers, to which a new plan is added.
std::size_t adopt_header(JournalContents& contents, const fs::path& path, Header header) {
  if (!contents.headers.empty()) {
    std::vector<std::string> found = differences(contents.headers[0].plan, header.plan);
    if (found.empty()) found = differences_of_build(contents.headers[0], header);
    if (!found.empty()) {
      throw InputError("{} is of another sweep than the journals beside it ({}); move it",
                       path.string(), join(found, "; "));
    }
  }
  for (std::size_t i = 0; i < contents.headers.size(); ++i) {
    Header& known = contents.headers[i];
    // The latest command gives the weights, even if it only brings back those of an earlier one.
    const bool is_later = header.plan.grid.draws().weighted && known.revision != header.revision;
    if (is_later || !is_same_plan(known.plan, header.plan)) continue;
    for (const Source& source : header.sources) add_once(known.sources, source);
    known.environments.merge(header.environments);
    return i;
  }
  contents.headers.push_back(std::move(header));
  return contents.headers.size() - 1;
}

/// The earliest, with the cases and the environments of all.
Header join_headers(std::vector<Header> headers) {
  sort_by(headers, [](const Header& one) { return one.revision; });
  Header whole = std::move(headers.at(0));
  for (Header& later : std::span{headers}.subspan(1)) {
    whole.plan = grow(whole.plan, later.plan);
    whole.environments.merge(later.environments);
  }
  return whole;
}

void add_sources_of_headers(JournalContents& contents) {
  for (const Header& header : contents.headers) {
    for (const Source& source : header.sources) contents.results->sources[source].reset();
  }
}

/// A new plan numbers the cases anew, so the records must then be read from the start.
void add_headers(JournalContents& contents, const fs::path& directory) {
  const std::size_t plans = contents.headers.size();
  for (const fs::path& path : journals_in(directory)) {
    if (contents.files.contains(path)) continue;
    if (std::optional<Header> header = first_line_of(path)) {
      const Shard shard = header->shard;
      const std::size_t plan = adopt_header(contents, path, *std::move(header));
      contents.files[path] = {shard, plan};
    }
  }
  if (contents.headers.size() > plans) {
    contents.results.emplace(Results{.header = join_headers(contents.headers)});
    contents.warnings.clear();
    contents.script = {};
    for (auto& [path, file] : contents.files) file = {file.shard, file.plan};
  }
  add_sources_of_headers(contents);
}

/// Gives `adopt` each record that has not been read yet.
void add_records(JournalContents& contents, const fs::path& path, Samples samples,
                 const std::function<void(Record)>& adopt) {
  std::ifstream file{path, std::ios::binary};
  std::string line;
  JournalFile& read = contents.files.at(path);
  file.seekg(read.bytes);
  for (std::size_t number = read.lines + 1; std::getline(file, line); ++number) {
    if (file.eof() && is_torn(line)) return;
    if (!file.eof()) {
      read.lines = number;
      read.bytes += std::ssize(line) + 1;
    }
    if (number == 1 || trim(line).empty()) continue;
    try {
      Json json = parse_line(line, samples);
      if (json.contains("script")) {
        contents.script.add(decoding([&] { return decode_note(json); }));
        continue;
      }
      Record record = decoding([&] { return decode_record(std::move(json)); });
      if (samples == Samples::drop) drop_samples(record);
      record.revision = contents.headers[read.plan].revision;
      adopt(std::move(record));
    } catch (const FormatError& error) {
      contents.warnings.push_back(
          fmt::format("{}:{} is damaged ({}) and is left out; resuming runs its case again",
                      path.string(), number, error.what()));
    }
  }
  if (!file.eof()) throw unreadable(path);
}

void read_sweep(JournalContents& contents, Samples samples) {
  Results& results = contents.results.value();
  const std::vector<CaseMap> cases = map_each(
      contents.headers, [&](const Header& own) { return CaseMap{own.plan, results.header.plan}; });
  for (const auto& [path, file] : contents.files) {
    std::vector<bool> own;
    add_records(contents, path, samples, [&](Record record) {
      adopt_record(results, cases[file.plan], std::move(record), own);
    });
  }
  results.merge();
}

void read_script(JournalContents& contents, Samples samples) {
  for (const fs::path& path : keys_of(contents.files))
    add_records(contents, path, samples,
                [&](Record record) { contents.script.add(std::move(record)); });
  contents.results = contents.script.results(join_headers(contents.headers));
  add_sources_of_headers(contents);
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

JournalContents read_journals(const fs::path& directory, Samples samples,
                              JournalContents contents) {
  add_headers(contents, directory);
  if (!contents.results) return contents;
  (contents.headers[0].plan.has_open_grid() ? read_script : read_sweep)(contents, samples);
  Results& results = *contents.results;
  if (const std::string packages = describe_packages(results); !packages.empty())
    results.header.provenance["packages"] = packages;
  return contents;
}

JournalContents read_headers(const fs::path& directory) {
  JournalContents contents;
  add_headers(contents, directory);
  return contents;
}

std::optional<Header> stored_header(const fs::path& directory) {
  if (std::error_code absent; !fs::is_directory(directory, absent)) return std::nullopt;
  std::optional<Results> stored = read_headers(directory).results;
  return stored ? std::optional{std::move(stored->header)} : std::nullopt;
}

std::string missing_shards(const JournalContents& contents) {
  if (contents.headers.empty()) return "";
  const std::size_t latest =
      std::ranges::max_element(contents.headers, {}, &Header::revision) - contents.headers.begin();
  std::set<Shard> shards;
  for (const auto& [path, file] : contents.files) {
    if (file.plan == latest) shards.insert(file.shard);
  }
  std::vector<std::string> missing;
  const std::int64_t count = std::ranges::max(shards, {}, &Shard::count).count;
  for (std::int64_t index = 0; count > 1 && index < std::min(count, max_shards); ++index) {
    if (!shards.contains({index, count})) missing.push_back(std::to_string(index));
  }
  if (missing.empty() || contents.results->counts()[Outcome::pending] == 0) return "";
  return fmt::format(fmt::runtime(missing.size() == 1 ? "shard {} of {} has no journal"
                                                      : "shards {} of {} have no journal"),
                     first_line(join(missing, ", "), 400), count);
}

bool is_being_written(const fs::path& journal) {
  const Descriptor file{::open(journal.c_str(), O_WRONLY | O_CLOEXEC)};
  return file && ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

JournalWriter::JournalWriter(fs::path path, const Header& header)
    : path_(std::move(path)),
      file_(::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
  if (!file_) fail(last_error());
  ::flock(file_.get(), LOCK_EX | LOCK_NB);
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

void JournalWriter::append(const Record& record) {
  write(frame(dump(encode_record(record))) + "\n");
}

void JournalWriter::append(const ScriptNote& note) { write(frame(dump(encode_note(note))) + "\n"); }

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
