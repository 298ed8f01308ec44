#include "harness/process/git.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "harness/core/descriptor.h"
#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/process/programs.h"

namespace ksweep {
namespace {

/// A place for an index of our own.
class ScratchIndex {
 public:
  ScratchIndex() : folder_(fs::temp_directory_path() / "ksweep-git-XXXXXX") {
    if (::mkdtemp(folder_.data()) == nullptr)
      throw MachineError("cannot create {}: {}. Set TMPDIR", folder_, last_error());
  }
  ScratchIndex(ScratchIndex&&) = delete;
  ~ScratchIndex() {
    std::error_code gone;
    fs::remove_all(folder_, gone);
  }

  [[nodiscard]] fs::path path() const { return fs::path{folder_} / "index"; }

 private:
  std::string folder_;
};

std::string without_newline(std::string line) {
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

}  // namespace

bool is_native_source(const fs::path& file) {
  constexpr std::array extensions{".c",   ".cc",  ".cpp", ".cxx", ".cu",  ".cuh", ".h",    ".hh",
                                  ".hpp", ".inc", ".inl", ".ptx", ".pyx", ".rs",  ".cmake"};
  constexpr std::array recipes{"CMakeLists.txt", "setup.py", "meson.build"};
  return contains(extensions, extension_of(file)) || contains(recipes, file.filename().string());
}

bool is_code(const fs::path& file) { return is_native_source(file) || file.extension() == ".py"; }

std::string Repository::run(const Command& arguments, const fs::path& index) const {
  const auto git = find_program("git");
  if (!git) throw MachineError("git was not found; install it");
  // A program's own output is kept only in part, and is mixed with its warnings.
  const Descriptor answer{::memfd_create("git", MFD_CLOEXEC)};
  const std::string path = fmt::format("/proc/{}/fd/{}", ::getpid(), answer.get());
  Command command = joined({"/bin/sh", "-c", R"(exec "$@" >"$0")", path, *git, "-C", root_,
                            "--no-optional-locks", "-c", "core.splitIndex=false"},
                           arguments);
  if (!index.empty()) command = with_variables(command, {{"GIT_INDEX_FILE", index}});
  if (const Finished finished = run_program(command); finished.status != 0) {
    throw MachineError("git {} failed in {}: {}", arguments.at(0), root_.string(),
                       trim(finished.output));
  }
  return read_file(path);
}

std::vector<std::string> Repository::list(const Command& arguments, const fs::path& index) const {
  std::vector<std::string> items(1);
  for (const char letter : run(arguments, index)) {
    if (letter == '\0') items.emplace_back();
    if (letter != '\0') items.back() += letter;
  }
  items.pop_back();
  return items;
}

void Repository::copy_index(const fs::path& copy) const {
  const fs::path own = root_ / without_newline(run({"rev-parse", "--git-path", "index"}));
  fs::copy_file(own, copy);
  // By this date git knows which files may have changed within the second in which it saw them.
  fs::last_write_time(copy, fs::last_write_time(own));
}

std::optional<Repository> Repository::holding(const fs::path& folder) try {
  return Repository{without_newline(Repository{folder}.run({"rev-parse", "--show-toplevel"}))};
} catch (const MachineError&) {
  return std::nullopt;
}

std::optional<Repository> Repository::of(const Definition& definition) {
  std::vector files{definition.file()};
  for (const auto& [name, code] : definition.impls)
    files.push_back(Definition{.what = code}.file());
  std::erase(files, "");
  for (const std::string& file : files) {
    if (auto found = holding(fs::weakly_canonical(fs::absolute(file)).parent_path())) return found;
  }
  return holding(".");
}

std::string Repository::commit_of(const std::string& name) const try {
  if (name.starts_with('-')) return "";
  return without_newline(run({"rev-parse", "--verify", name + "^{commit}"}));
} catch (const MachineError&) {
  return "";
}

bool Repository::has_file(const std::string& commit, const std::string& file) const {
  return !list({"--literal-pathspecs", "ls-tree", "-z", commit, "--", file}).empty();
}

Provenance Repository::provenance() const try {
  const std::string commit = commit_of("HEAD");
  if (commit.empty()) return {};
  // Results and logs are often untracked, and change no time.
  const auto counts = [](const std::string& line) {
    return !line.starts_with("??") || is_code(line);
  };
  const bool is_dirty = std::ranges::any_of(list({"status", "--porcelain", "-z", "-uall"}), counts);
  return {{"git_commit", commit}, {"git_dirty", is_dirty ? "true" : "false"}};
} catch (const MachineError&) {
  return {};
}

std::vector<std::string> Repository::changes_since(const std::string& commit) const {
  const ScratchIndex index;
  copy_index(index.path());
  std::vector<std::string> files =
      joined(list({"diff", "--name-only", "-z", "--no-renames", "--ignore-submodules=untracked",
                   commit, "--"},
                  index.path()),
             list({"ls-files", "-z", "--others", "--exclude-standard"}, index.path()));
  // A virtual environment that nobody told git to ignore.
  std::erase_if(files, [](const std::string& file) { return has_text(file, "/site-packages/"); });
  std::ranges::sort(files);
  return files;
}

std::map<std::string, std::string> Repository::renames_since(const std::string& commit) const {
  const ScratchIndex index;
  copy_index(index.path());
  // Each rename is a score, the old name and the new name.
  const std::vector<std::string> fields =
      list({"diff", "--name-status", "-z", "--find-renames", "--diff-filter=R", commit, "--"},
           index.path());
  std::map<std::string, std::string> earlier;
  for (std::size_t i = 0; i + 2 < fields.size(); i += 3) earlier[fields[i + 2]] = fields[i + 1];
  return earlier;
}

std::vector<std::string> Repository::ignored() const {
  return list({"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"});
}

std::vector<std::string> Repository::submodules_in(const std::string& commit) const {
  std::vector<std::string> paths;
  for (const std::string& entry : list({"ls-tree", "-r", "-z", commit})) {
    if (entry.starts_with("160000 ")) paths.push_back(entry.substr(entry.find('\t') + 1));
  }
  return paths;
}

void Repository::check_out(const std::string& commit, const fs::path& folder) const {
  const ScratchIndex index;
  fs::create_directories(folder);
  run({"read-tree", "--no-sparse-checkout", commit}, index.path());
  run({"checkout-index", "--all", "--prefix=" + (folder / "").string()}, index.path());
}

}  // namespace ksweep
