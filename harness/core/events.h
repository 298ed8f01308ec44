#pragma once

#include <memory>

#include "harness/core/json.h"

/// What a program that starts ksweep learns as data. It names a descriptor in KSWEEP_EVENTS, and
/// reads a line of JSON from there for each event.
namespace ksweep {

/// Keeps that descriptor from child processes. Call it before any is started.
void claim_events();

bool has_listener();
void send_event(const Json& event);

/// Bad input, with the facts from which a caller can word a message in its own terms.
class DescribedError : public InputError {
 public:
  /// `facts` has a `code`.
  DescribedError(const std::string& message, const Json& facts)
      : InputError(message), facts_(std::make_shared<const Json>(facts)) {}
  [[nodiscard]] const Json& facts() const { return *facts_; }

 private:
  std::shared_ptr<const Json> facts_;
};

/// "FILE:LINE: PROBLEM".
DescribedError error_in_line(const std::string& file, std::size_t line, const std::string& problem);

/// Sends the error that ends a command, or else prints it.
void report_error(const std::exception& error);

}  // namespace ksweep
