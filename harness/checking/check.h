#pragma once

#include <functional>
#include <variant>

#include "harness/protocol/messages.h"

namespace ksweep {

struct Verdict {
  bool checked = false;
  bool passed = true;
  double error = not_a_number;  ///< The accuracy figure.
  std::string detail;
  std::map<std::string, double> metrics;
};

/// Sends a request to the worker that holds the case, with a time limit.
using Exchange = std::function<protocol::Response(const protocol::Request&, Nanos)>;

/// Calls the timed workload once more, so that state left by earlier calls shows, and judges it by
/// the same case prepared anew, whose inputs no kernel has touched. The check gets `limit`, and a
/// recheck as much again. A failure is that of a request on which the verdict depends.
std::variant<Verdict, protocol::Failure> check_case(const protocol::Prepare& request,
                                                    const protocol::Prepared& prepared,
                                                    const Exchange& exchange, Nanos limit);

}  // namespace ksweep
