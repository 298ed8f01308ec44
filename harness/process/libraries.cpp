#include "harness/process/libraries.h"

#include <mutex>
#include <regex>
#include <sstream>

#include <sys/stat.h>
#include "harness/core/checksum.h"
#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/sources.h"
#include "harness/process/programs.h"

namespace ksweep {
namespace {

/// Those of PyTorch, CUDA and ksweep, wherever they lie. The provenance has their versions.
bool is_runtime(const fs::path& library) {
  static const std::regex names{
      "ksweep_(timer|native)[.]so|"
      "lib(torch(_cpu|_cuda|_python|_cuda_linalg|_global_deps|_nvshmem)?[.]|shm[.]|c10|mkl_|nccl[.]"
      "|python3|"
      "nv(rtc|JitLink|idia-|shmem|ToolsExt|perf)|"
      "cu(da[.]|dart|blas|dnn|fft|file|rand|solver|sparse|pti)).*"};
  return std::regex_match(library.filename().string(), names);
}

/// Every worker of a run loads the same ones, and some are large.
std::string digest_of_library(const fs::path& path) {
  static std::mutex mutex;
  static std::map<std::pair<fs::path, fs::file_time_type>, std::string> known;
  const std::scoped_lock lock{mutex};
  std::error_code absent;
  std::string& digest = known[{path, fs::last_write_time(path, absent)}];
  if (digest.empty()) digest = digest_of_file(path);
  return digest;
}

/// The files that ninja saw an extension's objects depend on. It prints each on an indented line.
std::vector<std::string> dependencies_of_extension(const fs::path& ninja, const fs::path& folder) {
  const Finished run =
      run_program({ninja, "-C", folder, "-n", "-t", "deps"}, {.keeps_all_output = true});
  std::vector<std::string> paths;
  std::istringstream lines{run.output};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("    ")) paths.push_back(line.substr(4));
  }
  std::ranges::sort(paths);
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  return paths;
}

/// Without the paths, which move with the project, and the name, which counts a process's builds.
Source flags_of_extension(const fs::path& recipe, const std::string& text) {
  std::string flags;
  for (const std::string& line : split(text.substr(0, text.find("\nrule ")), '\n')) {
    for (const std::string& word : split(line, ' ')) {
      if (word.find('/') == std::string::npos && !word.starts_with("-DTORCH_EXTENSION_NAME="))
        flags += word + " ";
    }
  }
  return {.name = recipe.parent_path().filename() / recipe.filename(),
          .kind = Source::Kind::library,
          .path = recipe,
          .digest = fingerprint_text(flags),
          .generated = true};
}

/// Unlike its date, the time at which a file last changed cannot be set.
std::pair<time_t, long> change_time(const fs::path& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

/// Empty unless torch.utils.cpp_extension built the library, and ninja is there to list its
/// sources. The library's own bytes differ from one build to the next, and show no edit until it is
/// rebuilt.
std::vector<Source> sources_of_extension(const fs::path& library) {
  const fs::path folder = library.parent_path();
  const std::string recipe = try_read_file(folder / "build.ninja").value_or("");
  if (!has_text(recipe, "-DTORCH_EXTENSION_NAME=")) return {};
  auto ninja = find_program("ninja");
  if (!ninja) ninja = find_program(fs::path{own_python()}.replace_filename("ninja"));
  if (!ninja) return {};
  std::vector sources{flags_of_extension(folder / "build.ninja", recipe)};
  for (const std::string& name : dependencies_of_extension(*ninja, folder)) {
    const fs::path path = (folder / name).lexically_normal();
    if (is_covered_elsewhere(path) || !fs::exists(path)) continue;
    Source& source = sources.emplace_back(text_source(path));
    source.name = folder.filename() / path.filename();
    source.generated = path.parent_path() == folder;
    if (!source.generated && fs::exists(library) && change_time(path) > change_time(library)) {
      throw MachineError(
          "{} has changed since {} was built, and PyTorch did not build that again, since it goes "
          "by dates; delete the folder {}",
          path.string(), library.filename().string(), folder.string());
    }
  }
  return sources;
}

}  // namespace

bool is_covered_elsewhere(const std::string& path) {
  for (const char* const start :
       {"/usr/lib", "/lib/", "/lib64/", "/usr/include/", "/usr/local/cuda", "/dev/", "/memfd:"}) {
    if (path.starts_with(start)) return true;
  }
  for (const char* const part : {"/site-packages/", "/dist-packages/", "/lib-dynload/",
                                 "/torchinductor_", "/.triton/", "/ksweep/plugins/"}) {
    if (has_text(path, part)) return true;
  }
  return std::ranges::any_of(std::array{"TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"},
                             [&](const char* name) {
                               return !variable(name).empty() &&
                                      path.starts_with((fs::path{variable(name)} / "").string());
                             });
}

std::vector<Source> Libraries::take_new() {
  if (pid_ == 0) return {};
  const fs::path process = fs::path{"/proc"} / std::to_string(pid_);
  const std::string status = try_read_file(process / "status").value_or("");
  const std::string size =
      first_line(status.substr(std::min(status.find("VmLib"), status.size())), 40);
  if (!size.empty() && std::exchange(mapped_, size) == size) return {};

  std::vector<Source> sources;
  for (const std::string& line : split(try_read_file(process / "maps").value_or(""), '\n')) {
    // "ADDRESSES r-xp OFFSET DEVICE INODE PATH"
    if (!has_text(line, " r-xp ") || line.find('/') == std::string::npos) continue;
    const std::string mapped = line.substr(line.find('/'));
    const fs::path path = mapped.substr(0, mapped.rfind(" (deleted)"));
    if (!has_text(path.filename().string(), ".so") || !seen_.insert(path).second ||
        is_covered_elsewhere(path) || is_runtime(path))
      continue;
    if (const std::vector<Source> inputs = sources_of_extension(path); !inputs.empty()) {
      append(sources, inputs);
    } else if (const std::string digest = digest_of_library(path); !digest.empty()) {
      sources.push_back({.name = path.filename(),
                         .kind = Source::Kind::library,
                         .path = path,
                         .digest = path == mapped ? digest : "replaced since it was loaded"});
    }
  }
  return sources;
}

}  // namespace ksweep
