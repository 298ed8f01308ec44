#include "harness/process/process_state.h"

#include <sched.h>

#include <chrono>
#include <ctime>
#include <filesystem>
#include <thread>
#include <utility>

namespace ksweep {

using namespace std::chrono_literals;

ProcessState::ProcessState(std::int64_t pid)
    : pid_(pid),
      folder_("/proc/" + std::to_string(pid)),
      facts_(facts()),
      threads_(count_threads()) {}

std::vector<std::string> ProcessState::facts() const {
  if (pid_ == 0) return {};
  cpu_set_t cores{};
  ::sched_getaffinity(static_cast<pid_t>(pid_), sizeof cores, &cores);
  std::vector found{std::string{reinterpret_cast<const char*>(&cores), sizeof cores}};
  std::error_code absent;
  for (const char* const link : {"/cwd", "/fd/0", "/fd/1", "/fd/2"})
    found.push_back(std::filesystem::read_symlink(folder_ + link, absent));
  return found;
}

/// The folder has a link for each.
std::uintmax_t ProcessState::count_threads() const {
  std::error_code absent;
  return pid_ == 0 ? 0 : std::filesystem::hard_link_count(folder_ + "/task", absent);
}

bool ProcessState::is_busy() const {
  clockid_t clock{};
  if (::clock_getcpuclockid(static_cast<pid_t>(pid_), &clock) != 0) return false;
  const auto used_after = [clock](std::chrono::milliseconds wait) {
    std::this_thread::sleep_for(wait);
    timespec time{};
    ::clock_gettime(clock, &time);
    return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
  };
  // OpenMP's threads spin for a while before they sleep.
  const auto before = used_after(25ms);
  return used_after(25ms) - before > 1ms;
}

bool ProcessState::has_changed() {
  if (facts() != facts_) return true;
  const std::uintmax_t before = std::exchange(threads_, count_threads());
  return threads_ > before && is_busy();
}

}  // namespace ksweep
