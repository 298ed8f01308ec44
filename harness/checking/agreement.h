#pragma once

#include "harness/checking/tolerance.h"
#include "harness/protocol/messages.h"

namespace ksweep {

/// What one comparison shows, or several: the first that differs, or else the last in doubt.
struct Agreement {
  /// Each outweighs those before it.
  enum class Result : std::uint8_t { nothing, agrees, undecidable, differs };

  Result result = Result::nothing;
  std::string detail;
  double relative_error = 0;  ///< The largest error over the largest expected element.
  bool is_of_output = false;  ///< The detail is about an output, and not a gradient or a parameter.
  bool is_inexact = false;    ///< It is undecidable, and yet `relative_error` is its accuracy.

  /// `what` is the subject of the other's detail.
  void add(const std::string& what, const Agreement& other);
};

/// `deviation` is what a worker measured under those limits.
Agreement judge(const protocol::Description& actual, const protocol::Description& expected,
                const tolerance::Limits& limits, const protocol::Deviation& deviation);

/// `epsilon` is that of the outputs.
Agreement judge(const protocol::OwnCheck& check, double epsilon);

}  // namespace ksweep
