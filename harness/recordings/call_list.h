#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/cases/spec.h"
#include "harness/core/call.h"
#include "harness/core/case.h"

namespace ksweep {

/// A recorded call as text: a line of an .ops file, and a case of a run.
struct ListedCall {
  std::string op;
  std::string args;  ///< Descriptors, or `skip_mark` and why there are none.
  std::string dtype = "float32";
  std::string pass = "fwd";
  std::int64_t calls = 1;
  std::string phase;
  std::string modules;   ///< The classes of those around it, outermost first and between slashes.
  double kernel_ns = 0;  ///< In a trace, what the GPU took for all these calls.
};

/// Its tensors have their dtypes.
ListedCall to_listed(RecordedCall recorded);
ListedCall unreplayable(const std::string& op, const std::string& reason, std::int64_t calls);

/// The distinct calls of a recording, in the order of their first appearance.
class CallList {
 public:
  /// Throws InputError past the limits.
  void add(const ListedCall& call);
  [[nodiscard]] const std::vector<ListedCall>& calls() const { return calls_; }

  CaptureFacts facts;
  double kernel_ns = 0;  ///< In a trace, all of the GPU's work, under any operator or none.

 private:
  std::vector<ListedCall> calls_;
  std::map<std::string, std::size_t> places_;
  std::size_t bytes_ = 0;
};

/// The axes of a recording's cases.
ScenarioInfo describe_recording(const Definition& definition);

/// A case for each call, or for those of the operators that the axis `op` names. That axis leaves
/// `axes`. Throws InputError.
Draws to_cases(const CallList& list, std::vector<AxisText>& axes);

}  // namespace ksweep
