#include "harness/process/kept_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/process/installation.h"
#include "harness/protocol/messages.h"

namespace ksweep {
namespace {

constexpr std::size_t kept_output_bytes = 4096;
/// A process stuck in a driver cannot be killed. After this long it is left to its keeper.
constexpr int patience_ms = 30'000;

Ends own(int result, const std::array<int, 2>& ends) {
  if (result != 0) throw MachineError("cannot connect to a worker: " + last_error());
  // Above the numbers that the child's copies will take, or one dup2 could undo another.
  const Descriptor low{ends[1]};
  return {Descriptor{ends[0]}, Descriptor{::fcntl(low.get(), F_DUPFD_CLOEXEC, 10)}};
}

Ends make_pipe() {
  std::array<int, 2> ends{};
  return own(::pipe2(ends.data(), O_CLOEXEC), ends);
}

/// The command as exec wants it. It points into `command`.
std::vector<char*> argument_vector(std::vector<std::string>& command) {
  return joined(map_each(command, [](std::string& word) { return word.data(); }), {nullptr});
}

MachineError cannot_start(const std::string& program) {
  return MachineError{"cannot start {}: {}. Build or install ksweep again", program, last_error()};
}

pid_t spawn(std::vector<std::string> command, const ChildEnds& ends) {
  const auto [channel, control, output] = ends;
  const std::vector<char*> arguments = argument_vector(command);
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, channel, protocol::worker_descriptor);
  ::posix_spawn_file_actions_adddup2(&actions, control, control_descriptor);
  // Its own session keeps the terminal's signals away: the supervisor alone decides what they mean.
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  sigset_t all{};
  sigfillset(&all);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = -1;
  const int error =
      ::posix_spawn(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    errno = error;
    throw cannot_start(command[0]);
  }
  return pid;
}

}  // namespace

Ends make_socket() {
  std::array<int, 2> ends{};
  return own(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), ends);
}

std::string keeper_program() { return prefix() / "lib/ksweep/ksweep-keeper"; }

void send_descriptors(int socket, const ChildEnds& ends) {
  char space = ' ';
  iovec data{.iov_base = &space, .iov_len = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof ends)> attachment{};
  const msghdr message{.msg_iov = &data,
                       .msg_iovlen = 1,
                       .msg_control = attachment.data(),
                       .msg_controllen = attachment.size()};
  cmsghdr* const header = CMSG_FIRSTHDR(&message);
  *header = {.cmsg_len = CMSG_LEN(sizeof ends), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), ends.data(), sizeof ends);
  ::sendmsg(socket, &message, MSG_NOSIGNAL);  // If the peer has gone, the next request says how.
}

void become(std::vector<std::string> command) {
  const sigset_t none{};
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  ::execv(command.at(0).c_str(), argument_vector(command).data());
  throw cannot_start(command[0]);
}

KeptProcess::KeptProcess(const std::vector<std::string>& command)
    : KeptProcess([&command](const ChildEnds& ends) {
        return spawn(joined({keeper_program()}, command), ends);
      }) {}

KeptProcess::KeptProcess(const std::function<pid_t(const ChildEnds&)>& start) {
  Ends channel = make_socket();
  Ends control = make_socket();
  Ends output = make_pipe();
  ::fcntl(output.ours.get(), F_SETFL, O_NONBLOCK);
  keeper_ = start({channel.theirs.get(), control.theirs.get(), output.theirs.get()});
  channel_ = protocol::Channel{std::move(channel.ours)};
  control_ = std::move(control.ours);
  output_pipe_ = std::move(output.ours);
}

std::string KeptProcess::read_output() {
  // One read empties a pipe of the usual size, and a flood cannot keep us from our deadline.
  std::string block(65536, '\0');
  const ssize_t count = ::read(output_pipe_.get(), block.data(), block.size());
  if (count == 0) output_pipe_.close();
  block.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  output_ += block;
  if (output_.size() > kept_output_bytes) output_.erase(0, output_.size() - kept_output_bytes);
  return block;
}

std::optional<int> KeptProcess::end() noexcept {
  if (!control_) return std::nullopt;
  const Descriptor control = std::move(control_);
  ::shutdown(control.get(), SHUT_WR);
  pollfd answer{control.get(), POLLIN, 0};
  if (::poll(&answer, 1, patience_ms) <= 0) return std::nullopt;
  int status = 0;
  const bool reported = ::recv(control.get(), &status, sizeof status, 0) == sizeof status;
  // A keeper that a fork server started is not our child. Its end shows as the end of its socket.
  ::poll(&answer, 1, patience_ms);
  if (keeper_ != 0) ::waitpid(keeper_, nullptr, 0);
  return reported ? std::optional{status} : std::nullopt;
}

}  // namespace ksweep
