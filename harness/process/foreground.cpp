#include "harness/process/foreground.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>

#include "harness/core/errors.h"
#include "harness/process/kept_process.h"
#include "harness/protocol/channel.h"

namespace ksweep {
namespace {

class Parent final : public Connection {
 public:
  explicit Parent(protocol::Channel& channel) : channel_(&channel) {}

  Response call(const protocol::Request& request, Nanos /*limit*/) override {
    const auto start = std::chrono::steady_clock::now();
    channel_->send(protocol::encode(request));
    do {
      while (const auto line = channel_->take_line()) {
        if (protocol::decode_source(*line)) continue;
        protocol::Reply reply = protocol::decode_reply(*line);
        if (!protocol::answers(reply, request)) throw FormatError("the worker broke the protocol");
        return {.reply = std::move(reply), .elapsed = std::chrono::steady_clock::now() - start};
      }
    } while (channel_->fill());
    ::_exit(0);  // It died, and its shell or debugger says how.
  }

 private:
  protocol::Channel* channel_;
};

[[noreturn]] void run_child(Descriptor socket,
                            const std::function<int(const Launcher&)>& supervise) {
  std::signal(SIGINT, SIG_IGN);  // Under a debugger, Ctrl-C only pauses the case.
  protocol::Channel channel{std::move(socket)};
  int status = 2;
  try {
    status = supervise([&channel] { return std::make_unique<Parent>(channel); });
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, std::string{"ksweep: "} + error.what() + "\n");
  }
  channel.send(protocol::encode(protocol::Exit{status}));
  ::_exit(0);
}

}  // namespace

void become_worker(std::vector<std::string> command,
                   const std::function<int(const Launcher&)>& supervise) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw MachineError("cannot connect to a worker: " + last_error());
  }
  const pid_t child = ::fork();
  if (child < 0) throw MachineError("cannot start a process: " + last_error());
  ::close(ends[child == 0 ? 1 : 0]);
  if (child == 0) run_child(Descriptor{ends[0]}, supervise);

  ::dup2(ends[1], protocol::worker_descriptor);
  ::fcntl(protocol::worker_descriptor, F_SETFD, 0);
  sigset_t none{};
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  ::execv(command.at(0).c_str(), argument_vector(command).data());
  throw MachineError("cannot start " + command[0] + ": " + last_error() +
                     ". Rebuild ksweep with `make`");
}

}  // namespace ksweep
