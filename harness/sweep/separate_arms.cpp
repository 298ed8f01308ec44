#include "harness/sweep/separate_arms.h"

#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/journal/sources.h"
#include "harness/process/git.h"

namespace ksweep {
namespace {

bool lies_in(const std::string& folder, const std::string& path) {
  return path.starts_with(folder + "/");
}

/// Where the changed file src/pkg/ops.py may lie on an import path: src/pkg/ops.py, pkg/ops.py or,
/// if pkg is no package, ops.py.
std::vector<std::string> importable_paths(const Revision& revision, const std::string& file) {
  std::vector paths{file};
  fs::path folder = revision.root;
  for (std::size_t start = 0, slash = file.find('/'); slash != std::string::npos;
       start = slash + 1, slash = file.find('/', start)) {
    folder /= file.substr(start, slash - start);
    if (fs::exists(folder / "__init__.py")) break;
    paths.push_back(file.substr(slash + 1));
  }
  return paths;
}

/// The changed file of which the revision's arm has loaded a copy that is not its own, if any.
std::string shared_change(const Revision& revision, const Source& source, const std::string& path) {
  const std::string record =
      source.kind == Source::Kind::package
          ? "\n" + try_read_file(fs::path{path}.parent_path() / "RECORD").value_or("")
          : "";
  for (const std::string& file : revision.all_changes) {
    if (path == revision.root + "/" + file) return file;
    if (!file.ends_with(".py")) continue;
    for (const std::string& tail : importable_paths(revision, file)) {
      const std::string module = replace_all(source.name, ".", "/");
      if (has_text(record, "\n" + tail + ",") ||
          (source.kind == Source::Kind::text &&
           (tail == module + ".py" || tail == module + "/__init__.py")))
        return file;
    }
  }
  return "";
}

bool is_from_a_package_manager(const fs::path& library) {
  return fs::exists(library.parent_path().parent_path() / "conda-meta") ||
         lies_in(prefix(), library) || has_text(library.string(), "/ksweep/builds/") ||
         contains(std::array{"usr", "opt", "nix"}, std::next(library.begin())->string());
}

/// Whether pip built this package from the working tree, and it has a library.
bool was_built_from(const Revision& revision, const fs::path& metadata) {
  const auto read = [&](const char* name) {
    return try_read_file(metadata.parent_path() / name).value_or("");
  };
  return has_text(replace_all(read("direct_url.json"), "%20", " "), "file://" + revision.root) &&
         has_text(read("RECORD"), ".so,");
}

/// Whether it is machine code that was built from one state of the sources, for both arms.
bool is_prebuilt(const Revision& revision, const Source& source, const std::string& path) {
  if (source.kind == Source::Kind::package) return was_built_from(revision, path);
  if (source.kind != Source::Kind::library || source.generated || lies_in(revision.tree, path))
    return false;
  if (!lies_in(revision.root, path)) return !is_from_a_package_manager(path);
  if (source.env == base_environment) return true;
  // A script that builds its own library has by now built another one in the revision's tree.
  const std::string other = digest_of_file(revision.tree + path.substr(revision.root.size()));
  return other.empty() || other == source.digest;
}

}  // namespace

void require_separate_arms(const Definition& definition, const std::vector<Source>& sources) {
  if (!definition.against) return;
  const Revision& revision = *definition.against;
  const auto native = std::ranges::find_if(revision.all_changes, is_native_source);
  for (const Source& source : sources) {
    const std::string path = fs::weakly_canonical(source.path);
    if (native != revision.all_changes.end() && is_prebuilt(revision, source, path)) {
      throw InputError(
          "--against {}: {} has changed, but {} was built beforehand, so both arms would run one "
          "build. Install each version in an environment of its own, and race those with --env; or "
          "build it in the benchmark, with torch.utils.cpp_extension.load",
          revision.given, *native, source.version.empty() ? source.path : source.name);
    }
    if (source.env != base_environment || source.generated || lies_in(revision.tree, path))
      continue;
    if (const std::string file = shared_change(revision, source, path); !file.empty()) {
      throw InputError(
          "--against {}: {} has changed, but both arms load it from {}, so the race could not show "
          "the change. Import it from the repository, as after `pip install -e`, and open files by "
          "paths that are relative to your own",
          revision.given, file,
          source.version.empty() ? source.path : "the installed package " + source.name);
    }
  }
}

}  // namespace ksweep
