#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "harness/core/files.h"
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

int write_manifest(const std::string& plugin, const std::string& path) {
  const protocol::Reply reply = make_service()(protocol::Describe{.code = plugin});
  if (const auto* const failure = std::get_if<protocol::Failure>(&reply)) {
    throw std::runtime_error(failure->evidence);
  }
  replace_file(path, protocol::encode(reply) + "\n");
  return 0;
}

}  // namespace
}  // namespace ksweep

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words{argv + 1, argv + argc};
    if (words.size() == 3 && words[0] == "--manifest") {
      return ksweep::write_manifest(words[1], words[2]);
    }
    return ksweep::serve();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ksweep: %s\n", error.what());
    return 2;
  }
}
