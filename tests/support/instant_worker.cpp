// A worker without PyTorch, for tests of the supervisor: give it as the interpreter of --env. It
// runs nothing, and reports a millisecond for each call, times the axis `slow` and up to 0.1% of
// noise.
//
// $STAND_IN_GPUS names the models of the GPUs that it pretends to have, between commas.

#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <random>

#include "harness/core/text.h"
#include "harness/process/kept_process.h"
#include "harness/protocol/channel.h"
#include "harness/protocol/messages.h"

namespace {

using namespace ksweep;
using namespace ksweep::protocol;

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

class InstantWorker {
 public:
  Reply operator()(const Survey& /*request*/) const {
    const std::string models = variable("STAND_IN_GPUS");
    return Gpus{models.empty() ? 0 : std::ssize(split(models, ','))};
  }

  Reply operator()(const ListOverloads& request) const {
    return Overloads{{request.name + "(Tensor self) -> Tensor"}};
  }

  Reply operator()(const Hello& hello) {
    Provenance facts{{"device", "cpu"}, {"torch_path", variable("PWD")}};
    if (hello.device.starts_with("cuda:")) {
      const std::vector<std::string> models = split(variable("STAND_IN_GPUS"), ',');
      facts = {{"device", hello.device},
               {"device_name", models.at(std::stoul(hello.device.substr(5)))},
               {"gpus", std::to_string(models.size())}};
    }
    return Ready{.provenance = facts, .method = "instant"};
  }

  Reply operator()(const Prepare& request) {
    const Value* const slow = find_value(request.point, "slow");
    const double luck = 1 + (static_cast<double>(random_() % 1000) * 1e-6);
    call_ns_ = 1e6 * luck * (slow == nullptr ? 1 : std::stod(to_text(*slow)));
    // Past the size `kink`, the slower become the faster.
    const Value* const kink = find_value(request.point, "kink");
    if (kink != nullptr && *find_value(request.point, "n") > *kink) call_ns_ = 1e12 / call_ns_;
    return Prepared{.inputs = InputDigest{"same", variable("STAND_IN_INPUTS")},
                    .checks = {.own_check = true}};
  }

  Reply operator()(const Measure& request) const {
    const std::vector<double> times(request.samples,
                                    call_ns_ * static_cast<double>(request.iterations));
    return Timings{times, times};
  }

  Reply operator()(const RunCheck& /*request*/) const { return OwnCheck{.passed = true}; }

  template <typename Other>
  Reply operator()(const Other& /*request*/) const {
    return typename Other::Reply{};
  }

 private:
  std::mt19937 random_{std::random_device{}()};
  double call_ns_ = 0;
};

/// Those that come with the next line, if it asks for a fork.
std::optional<ChildEnds> receive_descriptors() {
  char first = 0;
  if (::recv(worker_descriptor, &first, 1, MSG_PEEK) != 1 || first != ' ') return std::nullopt;
  ChildEnds ends{};
  iovec data{.iov_base = &first, .iov_len = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof ends)> attachment{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = attachment.data(),
                 .msg_controllen = attachment.size()};
  if (::recvmsg(worker_descriptor, &message, MSG_CMSG_CLOEXEC) != 1) return std::nullopt;
  std::memcpy(ends.data(), CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof ends);
  return ends;
}

void start_worker(const ChildEnds& ends, const Fork& request) {
  const auto [channel, control, output] = ends;
  if (::fork() == 0) {
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
    ::dup2(channel, worker_descriptor);
    ::dup2(control, control_descriptor);
    std::signal(SIGCHLD, SIG_DFL);
    become({request.keeper, std::filesystem::read_symlink("/proc/self/exe")});
  }
  for (const int descriptor : ends) ::close(descriptor);
}

}  // namespace

int main() try {
  Channel channel{Descriptor{worker_descriptor}};
  const Descriptor reserved{
      ::dup(STDIN_FILENO)};  // So that none is received as control_descriptor.
  std::signal(SIGCHLD, SIG_IGN);
  InstantWorker worker;
  while (true) {
    const std::optional<ChildEnds> ends = receive_descriptors();
    std::optional<std::string> line;
    while (!line && channel.fill()) line = channel.take_line();
    if (!line) return 0;
    const Request request = decode_request(*line);
    if (ends) start_worker(*ends, std::get<Fork>(request));
    channel.send(encode(std::visit(worker, request)));
  }
} catch (...) {
  return 1;
}
