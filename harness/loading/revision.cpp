#include "harness/loading/revision.h"

#include <unistd.h>

#include "harness/core/checksum.h"
#include "harness/core/text.h"
#include "harness/loading/catalog.h"
#include "harness/process/git.h"

namespace ksweep {
namespace {

/// Empty for a file outside the working tree.
std::string relative_to(const Revision& revision, const std::string& file) {
  const std::string path = file.empty() ? "" : fs::weakly_canonical(file).string();
  return path.starts_with(revision.root + "/") ? path.substr(revision.root.size() + 1) : "";
}

/// The scenario's and the impls', as far as they lie in the working tree.
std::vector<std::string> benchmark_files(const Definition& definition, const Revision& revision) {
  std::vector files{relative_to(revision, definition.file())};
  for (const auto& [name, code] : definition.impls)
    add_once(files, relative_to(revision, Definition{.what = code}.file()));
  std::erase(files, "");
  return files;
}

bool holds_build_output(const fs::path& path) {
  const auto is_output = [](const fs::path& file) {
    return contains(std::array{".so", ".o", ".a", ".cubin", ".fatbin"}, extension_of(file));
  };
  std::error_code unreadable;
  std::size_t seen = 0;  // A folder of data may be vast.
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator{
           path, fs::directory_options::skip_permission_denied, unreadable}) {
    if (is_output(entry.path())) return true;
    if (++seen > 20'000) break;
  }
  return is_output(path);
}

/// It leaves alone whatever the tree has there, and any folder that is itself a link.
void link_into_tree(const Revision& revision, std::string file) {
  if (file.ends_with('/')) file.pop_back();
  const fs::path link = fs::path{revision.tree} / file;
  if (!fs::weakly_canonical(link.parent_path()).string().starts_with(revision.tree)) return;
  std::error_code taken;
  fs::create_directories(link.parent_path(), taken);
  fs::create_symlink(fs::path{revision.root} / file, link, taken);
}

/// Git has no earlier state of an ignored file, so the revision shares today's. But what was built
/// from sources that have changed since is not the revision's.
void share_ignored_files(const Repository& repository, const Revision& revision, bool is_stale) {
  for (const std::string& file : repository.ignored()) {
    const fs::path path = repository.root() / file;
    if (has_text(file, "__pycache__") || (is_stale && holds_build_output(path)) ||
        contains(revision.borrowed, file))
      continue;
    link_into_tree(revision, file);
  }
}

/// A new benchmark may bring new files of data, in its own folder.
void borrow(Revision& revision, const std::string& file) {
  const fs::path copy = fs::path{revision.tree} / file;
  const std::string text = read_file(fs::path{revision.root} / file);
  fs::create_directories(copy.parent_path());
  if (try_read_file(copy) != text) replace_file(copy, text);
  const fs::path folder = fs::path{file}.parent_path();
  std::erase_if(revision.all_changes, [&](const std::string& other) {
    if (is_code(other) || fs::path{other}.parent_path() != folder) return other == file;
    link_into_tree(revision, other);
    return fs::is_symlink(fs::path{revision.tree} / other);
  });
}

/// The folder appears whole or not at all, even if several commands make it at once.
void check_out(const Repository& repository, const Revision& revision) {
  const std::vector<std::string> submodules = repository.submodules_in(revision.commit);
  for (const std::string& submodule : submodules) {
    if (contains(revision.all_changes, submodule)) {
      throw InputError(
          "--against {}: the submodule {} has changed, and only this repository's own files can be "
          "raced; time each state in a checkout of its own, and compare the two runs",
          revision.given, submodule);
    }
  }
  if (fs::exists(revision.tree)) return;
  const fs::path draft = fmt::format("{}.draft-{}", revision.tree, ::getpid());
  repository.check_out(revision.commit, draft);
  for (const std::string& submodule : submodules) {
    fs::remove(draft / submodule);
    fs::create_symlink(repository.root() / submodule, draft / submodule);
  }
  std::error_code taken;
  fs::rename(draft, revision.tree, taken);
  fs::remove_all(draft);
}

/// `moved` has the revision's names of the benchmark's files that were renamed since.
Definition in_revision(Definition definition, const Revision& revision,
                       const std::map<std::string, std::string>& moved) {
  const auto move = [&](std::string& what, const std::string& file) {
    if (const std::string relative = relative_to(revision, file); !relative.empty())
      what.replace(
          0, file.size(),
          revision.tree + "/" + (moved.contains(relative) ? moved.at(relative) : relative));
  };
  // The cases of a recording are the working tree's, as are all axes.
  if (definition.kind() != Definition::Kind::recording) move(definition.what, definition.file());
  for (auto& [name, code] : definition.impls) move(code, Definition{.what = code}.file());
  definition.impl_errors.clear();
  return locate(std::move(definition));
}

void require_users_code(const Definition& definition) {
  const Definition::Kind kind = definition.kind();
  if (!definition.environments.empty())
    throw InputError("--against and --env each make the arms; give one of them");
  if (kind == Definition::Kind::plugin) {
    throw InputError("--against cannot build {} as the revision had it; give its .cpp or .cu file",
                     definition.file());
  }
  if (!definition.runs_users_scenario() && definition.impls.empty()) {
    throw InputError(
        "--against races your own code, and {} has none; add --impl NAME=FILE, or give a scenario",
        definition.what);
  }
}

/// That of the current directory, as for git itself, unless the benchmark is in one nested there.
std::optional<Repository> repository_to_race(const Definition& definition) {
  std::optional<Repository> here = Repository::holding(".");
  std::optional<Repository> there = Repository::of(definition);
  if (here && there && !there->root().string().starts_with((here->root() / "").string()))
    return here;
  return there;
}

}  // namespace

void race_against(Definition& definition, const std::string& revision) {
  require_users_code(definition);
  const std::optional<Repository> repository = repository_to_race(definition);
  if (!repository) {
    throw InputError(
        "--against needs git and a working tree, and neither the benchmark nor the current "
        "directory lies in one; run it from your repository");
  }
  const std::string commit = repository->commit_of(revision);
  if (commit.empty()) {
    throw InputError(
        "--against '{}' names no commit of {}; give a branch, a tag or a commit, such as HEAD. A "
        "shallow clone may have to fetch it first",
        first_line(revision, 100), repository->root().string());
  }
  definition.against = {.given = revision, .commit = commit, .root = repository->root()};
  definition.environments = {{base_environment, ""}, {new_environment, ""}};
  locate_revision(definition);
}

void locate_revision(Definition& definition) {
  Revision& revision = definition.against.value();
  const Repository repository{revision.root};
  revision.all_changes = repository.changes_since(revision.commit);
  revision.borrowed = filter(benchmark_files(definition, revision), [&](const std::string& file) {
    return !repository.has_file(revision.commit, file);
  });
  std::map<std::string, std::string> moved;
  if (!revision.borrowed.empty()) moved = repository.renames_since(revision.commit);
  std::erase_if(revision.borrowed, [&](const std::string& file) { return moved.contains(file); });
  const bool is_stale = std::ranges::any_of(revision.all_changes, is_native_source);
  // What is added to a tree depends on these.
  const std::string key =
      fmt::format("{}\n{}\n{}", revision.root, is_stale, join(revision.borrowed, "\n"));
  revision.tree = fs::weakly_canonical(cache_directory("revisions")) /
                  fmt::format("{:.12}-{}", revision.commit, fingerprint_text(key));
  check_out(repository, revision);
  for (const std::string& file : revision.borrowed) borrow(revision, file);
  share_ignored_files(repository, revision, is_stale);
  revision.changed = filter(revision.all_changes, [&](const std::string& file) {
    return is_code(file) && fs::exists(repository.root() / file);
  });
  definition.base = std::make_shared<const Definition>(in_revision(definition, revision, moved));
}

}  // namespace ksweep
