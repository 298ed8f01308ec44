#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "harness/core/descriptor.h"
#include "harness/core/files.h"
#include "harness/core/units.h"
#include "harness/process/kept_process.h"
#include "harness/protocol/messages.h"

namespace ksweep {
namespace {

[[noreturn]] void become_worker(char** command, pid_t keeper) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != keeper) ::_exit(127);
  ::close(control_descriptor);
  // Dumping gigabytes would turn a crash into a timeout. `ksweep replay` keeps the user's limit.
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  // If the machine runs out of memory, this is the process to end.
  const Descriptor score{::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)};
  write_all(score.get(), "1000");
  // A scheduler may send it to every process, and only the supervisor decides what it means.
  std::signal(SIGINT, SIG_IGN);
  sigset_t none{};
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::execv(*command, command);
  std::perror(*command);
  ::_exit(127);
}

/// Returns when the worker has exited, not yet reaped, or the control socket is shut.
void watch(pid_t worker) {
  sigset_t child{};
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  const Descriptor signals{::signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC)};
  while (true) {
    siginfo_t exited{};
    while (::waitid(P_ALL, 0, &exited, WEXITED | WNOHANG | WNOWAIT) == 0 && exited.si_pid != 0) {
      if (exited.si_pid == worker) return;
      ::waitpid(exited.si_pid, nullptr, 0);  // An orphan that came to us.
      exited = {};
    }
    std::array<pollfd, 2> watched{{{control_descriptor, POLLIN, 0}, {signals.get(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), signals ? -1 : 10);
    if (watched[0].revents != 0) return;
    signalfd_siginfo info{};
    [[maybe_unused]] const ssize_t consumed = ::read(signals.get(), &info, sizeof info);
  }
}

std::vector<pid_t> children() {
  std::vector<pid_t> found;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", error}) {
    const auto pid = parse_integer(entry.path().filename().string());
    if (!pid) continue;
    // "pid (name) state parent ...", where the name may hold anything.
    const std::string stat = try_read_file(entry.path() / "stat").value_or("");
    std::istringstream fields{stat.substr(stat.rfind(')') + 1)};
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent && parent == ::getpid())
      found.push_back(static_cast<pid_t>(*pid));
  }
  return found;
}

/// Returns the worker's wait status.
int end_descendants(pid_t worker) {
  ::kill(-worker, SIGKILL);
  ::kill(worker, SIGKILL);
  int status = 0;
  ::waitpid(worker, &status, 0);
  // Those that left the group become our children as their parents die.
  while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
    const std::vector<pid_t> rest = children();
    for (const pid_t pid : rest) ::kill(pid, SIGKILL);
    for (const pid_t pid : rest) ::waitpid(pid, nullptr, 0);
  }
  return status;
}

int keep(char** command) {
  // Only the control socket ends the keeper, or a signal sent to every process would orphan the
  // rest.
  sigset_t all{};
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t keeper = ::getpid();
  const bool adopts = command[0] == std::string_view{"--adopt"} && command[1] != nullptr;
  const pid_t worker =
      adopts ? static_cast<pid_t>(parse_integer(command[1]).value_or(-1)) : ::fork();
  if (worker == 0) become_worker(command, keeper);
  if (worker < 0) {
    std::perror("cannot start a worker");
    return 1;
  }
  ::close(protocol::worker_descriptor);
  watch(worker);
  const int status = end_descendants(worker);
  ::send(control_descriptor, &status, sizeof status, MSG_NOSIGNAL);
  return 0;
}

}  // namespace
}  // namespace ksweep

int main(int argc, char** argv) { return argc < 2 ? 2 : ksweep::keep(argv + 1); }
