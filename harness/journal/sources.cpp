#include "harness/journal/sources.h"

#include <fmt/format.h>
#include <zlib.h>

#include <fstream>

#include "harness/core/text.h"

namespace ksweep {

std::string digest_of_file(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  std::string block(1 << 16, '\0');
  uLong checksum = 0;
  std::streamsize size = 0;
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(block.data()), file.gcount());
    size += file.gcount();
  }
  return file.eof() ? fmt::format("{:08x}-{}", checksum, size) : "";
}

Source text_source(const std::filesystem::path& path, const std::string& impl) {
  return {.impl = impl, .name = path.filename(), .path = path, .digest = digest_of_file(path)};
}

bool is_same_name(const Source& one, const Source& other) {
  return std::tie(one.env, one.impl, one.name) == std::tie(other.env, other.impl, other.name);
}

bool is_users_file(const Source& source) {
  return source.kind == Source::Kind::text || source.kind == Source::Kind::data;
}

bool was_written(const Results& results, const Source& source) {
  if (source.generated || source.kind != Source::Kind::data) return source.generated;
  return std::ranges::any_of(results.sources, [&source](const auto& entry) {
    return entry.first.generated && entry.first.path == source.path;
  });
}

std::string describe_change(const Source& stored, const Source& now) {
  if (stored.kind == Source::Kind::package) {
    if (now.version.empty() || now.version == stored.version)
      return fmt::format("the installed {} {} has changed", stored.name, stored.version);
    return fmt::format("{} was {}, now {}", stored.name, stored.version, now.version);
  }
  if (now.digest.empty()) return stored.path + " is gone";
  if (stored.name.ends_with("/build.ninja")) return "the flags in " + now.path + " have changed";
  return now.path + (now.path == stored.path ? " has changed" : " differs from " + stored.path);
}

std::optional<std::string> find_conflict(const Results& results, const Source& source) {
  for (const auto& [known, loader] : results.sources) {
    if (known.path != source.path || known.digest == source.digest) continue;
    if (source.kind == Source::Kind::data && was_written(results, source)) break;
    // A case may write what it likes, and no two builds of a library need be alike.
    const bool may_vary = loader || source.kind == Source::Kind::library;
    if (!may_vary || (!known.generated && !source.generated)) return describe_change(known, source);
  }
  return std::nullopt;
}

std::string describe_packages(const Results& results) {
  std::set<std::string> packages;
  for (const auto& [source, loader] : results.sources) {
    if (source.kind == Source::Kind::package) packages.insert(source.name + " " + source.version);
  }
  return join({packages.begin(), packages.end()}, ", ");
}

}  // namespace ksweep
