#include "harness/core/host.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <vector>

#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {
namespace {

/// The rest of the first line that starts with `key`.
std::optional<std::string> field(const fs::path& file, std::string_view key) {
  for (const std::string& line : split(try_read_file(file).value_or(""), '\n')) {
    if (!line.starts_with(key)) continue;
    const std::size_t start = line.find_first_not_of(" \t:", key.size());
    if (start != std::string::npos) return line.substr(start);
  }
  return std::nullopt;
}

std::optional<std::int64_t> number(const fs::path& file, std::string_view key = "") {
  const std::string text = field(file, key).value_or("");
  return parse_integer(text.substr(0, text.find(' ')));
}

/// This process's memory cgroups, of either version, innermost first.
std::vector<fs::path> memory_cgroups(const fs::path& root) {
  std::vector<fs::path> groups;
  for (const auto& line : split(try_read_file(root / "proc/self/cgroup").value_or(""), '\n')) {
    const std::vector<std::string> parts = split(line, ':');
    if (parts.size() != 3 || (!parts[1].empty() && parts[1] != "memory")) continue;
    const fs::path mount = root / "sys/fs/cgroup" / parts[1];
    for (fs::path group = fs::path{parts[2]}.relative_path();; group = group.parent_path()) {
      groups.push_back(mount / group);
      if (group.empty()) break;
    }
  }
  return groups;
}

std::optional<std::int64_t> room_in(const fs::path& group) {
  // Usage includes the page cache, which gives way; anonymous memory does not.
  if (const auto limit = number(group / "memory.max")) {
    return *limit - number(group / "memory.stat", "anon ").value_or(0);
  }
  if (const auto limit = number(group / "memory.limit_in_bytes")) {
    return *limit - number(group / "memory.stat", "total_rss ").value_or(0);
  }
  return std::nullopt;
}

template <typename Predicate>
bool any_entry(const fs::path& directory, const Predicate& wanted) {
  std::error_code absent;
  const fs::directory_iterator entries{directory, absent};
  return std::any_of(begin(entries), end(entries), wanted);
}

}  // namespace

std::string Host::cpu_model() const {
  const fs::path file = root_ / "proc/cpuinfo";
  // Arm kernels give a part number where x86 gives a name.
  return field(file, "model name").value_or("CPU " + field(file, "CPU part").value_or("unknown"));
}

Cores Host::physical_cores(const Cores& logical) const {
  std::set<std::string> seen;
  Cores cores;
  for (const int core : logical) {
    const std::string number = std::to_string(core);
    const fs::path siblings =
        root_ / "sys/devices/system/cpu" / ("cpu" + number) / "topology/thread_siblings_list";
    if (seen.insert(field(siblings, "").value_or(number)).second) cores.push_back(core);
  }
  return cores;
}

std::int64_t Host::cache_bytes() const {
  std::int64_t largest = 0;
  for (const char* const index : {"index2", "index3", "index4"}) {
    const std::string size =
        field(root_ / "sys/devices/system/cpu/cpu0/cache" / index / "size", "").value_or("");
    largest = std::max(largest, parse_integer(size.substr(0, size.find('K'))).value_or(0) * 1024);
  }
  return largest > 0 ? largest : std::int64_t{32} << 20;
}

std::optional<std::int64_t> Host::available_bytes() const {
  const auto kibibytes = number(root_ / "proc/meminfo", "MemAvailable");
  if (!kibibytes) return std::nullopt;
  std::int64_t bytes = *kibibytes * 1024;
  for (const fs::path& group : memory_cgroups(root_)) {
    bytes = std::min(bytes, room_in(group).value_or(bytes));
  }
  return bytes;
}

std::int64_t Host::data_bytes() const {
  return number(root_ / "proc/self/status", "VmData").value_or(0) * 1024;
}

std::int64_t Host::oom_kills() const {
  for (const fs::path& group : memory_cgroups(root_)) {
    for (const char* const file : {"memory.events", "memory.oom_control"}) {
      if (const auto kills = number(group / file, "oom_kill ")) return *kills;
    }
  }
  return number(root_ / "proc/vmstat", "oom_kill ").value_or(0);
}

bool Host::has_nvidia_gpu() const {
  const auto is_node = [](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    return name.starts_with("nvidia") && parse_integer(name.substr(6)).has_value();
  };
  const auto is_card = [](const fs::directory_entry& entry) {
    constexpr std::string_view nvidia = "0x10de";
    constexpr std::string_view display_controller = "0x03";
    return field(entry.path() / "vendor", "") == nvidia &&
           field(entry.path() / "class", display_controller).has_value();
  };
  return any_entry(root_ / "dev", is_node) || any_entry(root_ / "sys/bus/pci/devices", is_card);
}

}  // namespace ksweep
