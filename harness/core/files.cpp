#include "harness/core/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <random>

#include "harness/core/descriptor.h"
#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {

std::optional<std::string> try_read_file(const fs::path& path, std::size_t most_bytes) {
  std::ifstream file{path, std::ios::binary};
  std::string bytes;
  std::array<char, 16384> block{};
  while (bytes.size() <= most_bytes && file.read(block.data(), block.size()).gcount() > 0)
    bytes.append(block.data(), file.gcount());
  if (!file.is_open() || file.bad()) return std::nullopt;
  return bytes;
}

std::string read_file(const fs::path& path, std::size_t most_bytes) {
  if (auto bytes = try_read_file(path, most_bytes)) return *std::move(bytes);
  throw InputError("cannot read {}: {}. Check the path and its permissions", path.string(),
                   last_error());
}

std::string read_input_file(const fs::path& path) {
  constexpr std::size_t most_bytes = std::size_t{16} << 20U;
  std::string bytes = read_file(path, most_bytes);
  if (bytes.size() <= most_bytes) return bytes;
  throw InputError("{} is past the limit of {}; check the path, or split the run", path.string(),
                   format_bytes(most_bytes));
}

std::string extension_of(const fs::path& path) { return lower(path.extension().string()); }

void replace_file(const fs::path& path, std::string_view bytes) {
  // Shards on two machines can have the same process id.
  const fs::path draft = path.parent_path() / fmt::format(".{}.{}.{}.tmp", path.filename().string(),
                                                          ::getpid(), std::random_device{}());
  const Descriptor file{::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
  if (!file || !write_all(file.get(), bytes) || ::fsync(file.get()) != 0 ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::string reason = last_error();
    ::unlink(draft.c_str());
    throw MachineError("cannot write {}: {}. It needs a writable directory with room",
                       path.string(), reason);
  }
  sync_directory(path.parent_path());
}

void sync_directory(const fs::path& directory) {
  const Descriptor handle{
      ::open(directory.empty() ? "." : directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (handle) ::fsync(handle.get());
}

}  // namespace ksweep
