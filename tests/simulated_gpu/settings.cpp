#include "tests/simulated_gpu/settings.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>

namespace ksweep::simulated {
namespace {

Settings read(const char* words) {
  Settings read;
  const std::map<std::string, std::int64_t*> numbers{{"gpus", &read.gpus},
                                                     {"memory_mib", &read.memory_mib},
                                                     {"driver", &read.driver},
                                                     {"context_events", &read.context_events},
                                                     {"kernel_images", &read.kernel_images},
                                                     {"launch_ns", &read.launch_ns},
                                                     {"latency_ns", &read.latency_ns},
                                                     {"gap_ns", &read.gap_ns},
                                                     {"sm_mhz", &read.sm_mhz},
                                                     {"clock_reasons", &read.clock_reasons},
                                                     {"other_processes", &read.other_processes},
                                                     {"exclusive", &read.exclusive},
                                                     {"room_for_contexts", &read.room_for_contexts},
                                                     {"cupti_rival", &read.cupti_rival},
                                                     {"lossy_traces", &read.lossy_traces},
                                                     {"memcheck", &read.memcheck}};
  std::istringstream text{words == nullptr ? "" : words};
  for (std::string word; text >> word;) {
    std::istringstream parts{word};
    std::string name;
    std::getline(parts, name, '=');
    if (name == "lost" && parts >> read.lost) continue;
    if (numbers.contains(name) && parts >> *numbers.at(name) && parts.eof()) continue;
    std::fprintf(stderr,
                 "SIMULATED_GPU: '%s' must be NAME=NUMBER, with a name from "
                 "tests/simulated_gpu/settings.h\n",
                 word.c_str());
    std::_Exit(2);
  }
  return read;
}

}  // namespace

Settings& settings() {
  static auto* const kept = new Settings{read(std::getenv("SIMULATED_GPU"))};
  return *kept;
}

}  // namespace ksweep::simulated
