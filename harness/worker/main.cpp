#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <stdexcept>

#include "harness/protocol/channel.h"
#include "harness/worker/service.h"

namespace ksweep {
namespace {

int serve() {
  if (::fcntl(protocol::worker_descriptor, F_SETFD, FD_CLOEXEC) != 0) {
    throw std::runtime_error("this program is started by ksweep; run that instead");
  }
  // What a scenario printed just before it crashed is the evidence.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  protocol::Channel channel{Descriptor{protocol::worker_descriptor}};
  const Service service = make_service();
  const pid_t self = ::getpid();
  while (channel.fill()) {
    while (const auto line = channel.take_line()) {
      const protocol::Reply reply = service(protocol::decode_request(*line));
      if (::getpid() != self) ::_exit(0);  // The scenario forked, and its child came back here.
      channel.send(protocol::encode(reply));
    }
  }
  return 0;
}

}  // namespace
}  // namespace ksweep

int main() {
  try {
    return ksweep::serve();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ksweep: %s\n", error.what());
    return 2;
  }
}
