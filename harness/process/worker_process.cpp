#include "harness/process/worker_process.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "harness/core/errors.h"
#include "harness/core/host.h"
#include "harness/core/text.h"
#include "harness/process/diagnosis.h"
#include "harness/process/interrupts.h"
#include "harness/process/kept_process.h"

namespace ksweep {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Waits are cut into slices, and one that overruns by far is charged as no more than this.
/// That happens when the job is stopped, which must not turn into a timeout.
constexpr Nanos slice = 50ms;
constexpr Nanos most_for_a_slice = 250ms;

bool is_advance(const protocol::Request& request) {
  return std::holds_alternative<protocol::Advance>(request);
}

/// A worker that could not be started.
class Unstarted final : public Connection {
 public:
  explicit Unstarted(protocol::Failure failure) : failure_(std::move(failure)) {}

  Response call(const protocol::Request& /*request*/, Nanos /*limit*/) override {
    return {failure_};
  }

 private:
  protocol::Failure failure_;
};

}  // namespace

class WorkerProcess final : public Connection {
 public:
  explicit WorkerProcess(const Command& command) : process_(command) {}

  /// One that `server` forks. The server's reply is left in `reply`.
  WorkerProcess(const std::shared_ptr<WorkerProcess>& server, protocol::Reply& reply)
      : server_(server), process_([&](const ChildEnds& ends) {
          send_descriptors(server->process_.channel().descriptor(), ends);
          reply = server->call(protocol::Fork{keeper_program()}, start_limit).reply;
          return 0;
        }) {}

  Response call(const protocol::Request& request, Nanos limit) override {
    if (std::holds_alternative<protocol::Prepare>(request) || is_advance(request)) {
      process_.clear_output();
      oom_kills_ = Host{}.oom_kills();
    }
    Response response;
    try {
      response.reply = await(request, limit, response);
    } catch (const FormatError& error) {
      response.reply =
          kill(Outcome::crash, "the worker broke the protocol: " + first_line(error.what(), 200));
    }
    return response;
  }

 private:
  protocol::Reply await(const protocol::Request& request, Nanos limit, Response& response) {
    Nanos& elapsed = response.elapsed;
    protocol::Channel& channel = process_.channel();
    Clock::time_point before = Clock::now();
    // If this fails the worker has gone, and the keeper is about to say how.
    channel.send(protocol::encode(request));
    while (elapsed < limit) {
      std::array<pollfd, 4> watched{{{interrupt_descriptor(), POLLIN, 0},
                                     {process_.output_descriptor(), POLLIN, 0},
                                     {channel.descriptor(), POLLIN, 0},
                                     {process_.death_descriptor(), POLLIN, 0}}};
      const auto& [signalled, printed, replied, died] = watched;
      const timespec wait{.tv_sec = 0, .tv_nsec = std::min(limit - elapsed, slice).count()};
      ::ppoll(watched.data(), watched.size(), &wait, nullptr);
      const Clock::time_point now = Clock::now();
      elapsed += std::min<Nanos>(now - std::exchange(before, now), most_for_a_slice);

      // Another thread may have taken the signal.
      if (signalled.revents != 0 || replied.revents == 0) check_interrupts();
      if (printed.revents != 0) {
        const std::string text = process_.read_output();
        if (is_advance(request) && response.printed.size() < protocol::max_message_bytes)
          response.printed += text;
      }
      if (replied.revents != 0) channel.fill();
      if (channel.take_reply(request, response)) return std::move(response.reply);
      if (died.revents != 0 && replied.revents == 0) return reap();
    }
    if (channel.descriptor() < 0) return kill(Outcome::crash, "the worker closed its connection");
    return kill(Outcome::timeout, "ran past the time limit");
  }

  protocol::Failure kill(Outcome outcome, const std::string& summary) {
    process_.end();
    process_.read_output();
    return {.outcome = outcome, .evidence = with_output(summary, process_.output()), .fatal = true};
  }

  protocol::Failure reap() {
    const std::optional<int> status = process_.end();
    process_.read_output();
    // A scheduler signals every process of a job, in any order. That is not the case's fault.
    if (status && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGTERM) {
      pollfd ours{interrupt_descriptor(), POLLIN, 0};
      ::poll(&ours, 1, 3000);
    }
    check_interrupts();
    return classify({.wait_status = status,
                     .oom_killer_acted = Host{}.oom_kills() > oom_kills_,
                     .output = process_.output()});
  }

  std::shared_ptr<WorkerProcess> server_;
  KeptProcess process_;
  std::int64_t oom_kills_ = Host{}.oom_kills();  ///< When the current case began.
};

std::unique_ptr<Connection> ForkServer::fork() {
  if (!process_) {
    std::optional<Pin> inherited;
    if (!cores_.empty()) inherited.emplace(cores_);
    process_ = std::make_shared<WorkerProcess>(command_);
  }
  protocol::Reply reply;
  auto worker = std::make_unique<WorkerProcess>(process_, reply);
  const auto* const failure = std::get_if<protocol::Failure>(&reply);
  if (failure == nullptr) return worker;
  renew();
  return std::make_unique<Unstarted>(*failure);
}

Launcher launcher_of(std::shared_ptr<ForkServer> server) {
  return [server = std::move(server)] { return server->fork(); };
}

Launcher launcher_of(const Command& command) {
  return launcher_of(std::make_shared<ForkServer>(command));
}

}  // namespace ksweep
