#include <fmt/format.h>

#include "harness/checking/steps.h"
#include "harness/core/text.h"

namespace ksweep::steps {
namespace {

using namespace protocol;
using enum Agreement::Result;

/// The first reads as NaN. The others are large and finite in every floating-point dtype, one with
/// each sign, which shows in a maximum or a minimum that ignores NaN. Their two bytes differ, so
/// that copying one guard over another shows too.
constexpr std::array<Guards, 3> guard_bytes{{{0xFF, 0xFF}, {0x57, 0x56}, {0xD7, 0xD6}}};

std::string place_of(const Trespass& trespass) {
  if (!trespass.offset) return trespass.tensor;
  return fmt::format("{}, at offset {} from its first element", trespass.tensor, *trespass.offset);
}

Run guarded_call(const Examination& exam, const Guards& guards) {
  Run run = exam.call_on({}, "guarded");
  run.guards = guards;
  return run;
}

/// It also fails the step if the call writes outside a tensor.
Agreement judge_guarded(Examination& exam, const Guards& guards) {
  Kept guarded;
  try {
    guarded = exam.call({}, guarded_call(exam, guards));
  } catch (const Raised& failed) {
    return {differs, "it raises " + first_line(failed.failure.evidence, 200)};
  }
  if (const Trespass& trespass = guarded.answer.trespass; !trespass.tensor.empty()) {
    exam.agreement = {
        differs,
        fmt::format("it writes {} outside {}", counted(trespass.bytes, "byte"), place_of(trespass)),
        exam.agreement.relative_error};
  }
  return exam.agreement.result == agrees ? exam.judge_again(guarded) : Agreement{};
}

End watch_guards(Examination& exam) {
  for (const Guards& guards : guard_bytes) {
    const Agreement found = judge_guarded(exam, guards);
    if (exam.agreement.result == differs) return {};
    if (found.result != differs) continue;
    // A kernel may have been built for the very addresses that were timed, as a CUDA graph is.
    if (const Agreement moved = judge_guarded(exam, {}); moved.result != agrees)
      return not_run("it does not work on tensors at other addresses: " + moved.detail);
    const std::string detail = found.detail;
    exam.agreement.add("its answer depends on memory outside its tensors:", found);
    if (const Trespass read =
            exam.requests.ask(FindRead{guarded_call(exam, guards), exam.options.limit / 4});
        !read.tensor.empty())
      exam.agreement.detail = fmt::format("it reads outside {}: {}", place_of(read), detail);
    return {};
  }
  return passed(exam.agreement.result == agrees ? "" : "only writes were looked for");
}

}  // namespace

// Without new values, output that is never written could still hold a right answer.
End unwritten_output(Examination& exam) {
  if (!exam.has_stale_inputs) return not_run("new values have shown that it writes its output");
  if (exam.checks.is_own_reference) return not_run("it is its own reference");
  exam.restore();
  exam.needs_restoring();
  exam.requests.ask(Poison{});
  const Kept poisoned = exam.call({}, exam.call_on({}, "poisoned"));
  // An output may be a tensor that the workload merely holds, and its own reference with it.
  if (const Agreement found = exam.judge->judge(poisoned);
      found.result == differs &&
      exam.judge->judge_by(RunReference::Source::timed, poisoned).result == differs)
    exam.agreement.add("it does not write all of its output:", found);
  exam.restore();
  return passed();
}

// Guarded calls need more time and memory than the others. If they lack either, the rest stands.
End guards(Examination& exam) {
  exam.restore();
  try {
    return watch_guards(exam);
  } catch (const RequestFailed& failed) {
    if (failed.lacked_memory()) throw;
    const Failure& failure = failed.failure;
    const std::string why = first_line(failure.evidence, 200);
    if (failure.fatal && is_fault(failure.outcome))
      exam.agreement.add("it fails once the memory around its tensors holds other values:",
                         {differs, why});
    return not_run(to_text(failure.outcome) + ": " + why);
  }
}

}  // namespace ksweep::steps
