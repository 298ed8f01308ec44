#pragma once

#include "harness/checking/examination.h"

/// The steps of a check, which check.cpp lists in order. A step fails by making the examination's
/// agreement differ.
namespace ksweep::steps {

/// How a step ended, unless it failed.
struct End {
  CheckStep::Result result = CheckStep::Result::passed;
  std::string reason;
};

inline End passed(std::string reason = {}) {
  return {CheckStep::Result::passed, std::move(reason)};
}
inline End not_run(std::string reason) { return {CheckStep::Result::not_run, std::move(reason)}; }

// The answer to the original values, in answer_steps.cpp.
End answer(Examination& exam);
End constant_weights(Examination& exam);
End statistics(Examination& exam);
End views(Examination& exam);

// Whether the timed calls were like the checked one, in call_steps.cpp.
End first_call(Examination& exam);
End overwritten_inputs(Examination& exam);
End overwritten_gradients(Examination& exam);
End gradient_layout(Examination& exam);
End repeats(Examination& exam);
End timed_calls(Examination& exam);

// Other values for the inputs, in value_steps.cpp.
End new_values(Examination& exam);
End constant_inputs(Examination& exam);
End extremes(Examination& exam);

// The memory in and around the tensors, in memory_steps.cpp.
End unwritten_output(Examination& exam);
End guards(Examination& exam);

/// "a, b, c and 4 more".
std::string some_of(const std::vector<std::string>& names, const char* separator = ", ");

}  // namespace ksweep::steps
