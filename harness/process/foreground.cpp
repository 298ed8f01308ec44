#include "harness/process/foreground.h"

#include <unistd.h>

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
    Response response;
    while (!channel_->take_reply(request, response)) {
      if (!channel_->fill()) ::_exit(0);  // It died, and its shell or debugger says how.
    }
    response.elapsed = std::chrono::steady_clock::now() - start;
    return response;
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
  Ends ends = make_socket();
  const pid_t child = ::fork();
  if (child < 0) throw MachineError("cannot start a process: " + last_error());
  (child == 0 ? ends.theirs : ends.ours).close();
  if (child == 0) run_child(std::move(ends.ours), supervise);
  ::dup2(ends.theirs.get(), protocol::worker_descriptor);
  become(std::move(command));
}

}  // namespace ksweep
