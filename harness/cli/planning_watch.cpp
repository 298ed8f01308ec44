#include "harness/cli/planning_watch.h"

#include <fmt/format.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/process/interrupts.h"

namespace ksweep::cli {

using namespace std::chrono_literals;

PlanningWatch::PlanningWatch(std::int64_t draws)
    : thread_([this, draws](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock{mutex};
        std::condition_variable_any wake;
        for (int tick = 1; !stop.stop_requested(); ++tick) {
          wake.wait_for(lock, stop, 50ms, [] { return false; });
          try {
            check_interrupts();
          } catch (const Interrupted& interrupted) {
            std::_Exit(128 + interrupted.signal);
          }
          if (tick % 60 != 20) continue;
          tell(drawn < draws
                   ? fmt::format("planning: {} of {}", with_commas(drawn), counted(draws, "draw"))
                   : "planning the cases");
        }
      }) {}

}  // namespace ksweep::cli
