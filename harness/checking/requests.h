#pragma once

#include <functional>

#include "harness/protocol/messages.h"

namespace ksweep {

/// Sends a request to the worker that holds the case, with a time limit.
using Exchange = std::function<protocol::Response(const protocol::Request&, Nanos)>;

struct RequestFailed {
  protocol::Failure failure;

  /// And its worker lives on, so that a request which needs less may follow.
  [[nodiscard]] bool lacked_memory() const {
    return failure.outcome == Outcome::oom && !failure.fatal;
  }
};

/// The code under test raised, and its worker lives on.
struct Raised : RequestFailed {};

/// The requests of one check. Each has the same limit on its time.
class Requests {
 public:
  Requests(Exchange exchange, Nanos limit) : exchange_(std::move(exchange)), limit_(limit) {}

  void begin_step() { spent_ = {}; }
  /// What the requests of this step have taken.
  [[nodiscard]] Nanos spent() const { return spent_; }
  /// What ended the worker, if anything has.
  [[nodiscard]] const std::optional<protocol::Failure>& fatal() const { return fatal_; }

  /// Throws RequestFailed.
  template <typename Asked>
  Asked::Reply ask(const Asked& request) {
    if (fatal_) throw RequestFailed{*fatal_};  // Another worker would not have the case.
    protocol::Response response = exchange_(request, limit_);
    spent_ += response.elapsed;
    if (const auto* const failure = std::get_if<protocol::Failure>(&response.reply)) {
      if (failure->fatal) fatal_ = *failure;
      if (!failure->fatal && failure->outcome != Outcome::oom) throw Raised{{*failure}};
      throw RequestFailed{*failure};
    }
    return std::get<typename Asked::Reply>(std::move(response.reply));
  }

 private:
  Exchange exchange_;
  Nanos limit_;
  Nanos spent_{};
  std::optional<protocol::Failure> fatal_;
};

}  // namespace ksweep
