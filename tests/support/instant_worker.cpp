// A worker without PyTorch, for tests of the supervisor: give it as the interpreter of --env. It
// runs nothing, and reports a millisecond for each call, times the axis `slow` and up to 0.1% of
// noise.
//
// $STAND_IN_GPUS names the models of the GPUs that it pretends to have, between commas.

#include <unistd.h>

#include <cstdlib>
#include <random>

#include "harness/core/text.h"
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

}  // namespace

int main() try {
  Channel channel{Descriptor{worker_descriptor}};
  InstantWorker worker;
  while (channel.fill()) {
    while (const auto line = channel.take_line())
      channel.send(encode(std::visit(worker, decode_request(*line))));
  }
} catch (...) {
  return 1;
}
