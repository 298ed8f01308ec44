#pragma once

#include "harness/checking/check.h"
#include "harness/worker/failure.h"
#include "harness/worker/live_case.h"

namespace ksweep::testing {

/// The supervisor's check of a case in this process, after so many timed calls.
inline Verdict check_in_process(const Scenario& scenario, const protocol::Prepare& request,
                                std::int64_t calls = 0) {
  LiveCase live{scenario, request, at::kCPU};
  live.work().loop(calls);
  const auto serve = [&live]<typename Request>(const Request& asked) -> protocol::Reply {
    try {
      if constexpr (std::invocable<Answers&, const Request&>) return live.answers()(asked);
      return protocol::Failure{};
    } catch (...) {
      return classify(std::current_exception(), {});
    }
  };
  const Exchange exchange = [&serve](const protocol::Request& asked, Nanos /*limit*/) {
    return protocol::Response{std::visit(serve, asked)};
  };
  return std::get<Verdict>(check_case(request, live.summary(), exchange, {}));
}

}  // namespace ksweep::testing
