#include "harness/checking/check.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/checking/rounding.h"
#include "harness/checking/steps.h"
#include "harness/checking/swaps.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;

/// What must hold of the answer to the original values for a step to have a point.
enum class Needs : std::uint8_t { nothing, an_answer, agreement };

struct Step {
  const char* name;
  steps::End (*run)(Examination&);
  Needs needs = Needs::agreement;
  bool is_brief = false;     ///< A brief check takes it too.
  bool is_optional = false;  ///< If it lacks memory, the other steps still give a verdict.
};

constexpr auto all_steps = std::to_array<Step>({
    {"answer", steps::answer, Needs::nothing, true},
    {"statistics", steps::statistics, Needs::an_answer},
    {"constant weights", steps::constant_weights},
    {"overwritten inputs", steps::overwritten_inputs, Needs::an_answer, true},
    {"overwritten gradients", steps::overwritten_gradients, Needs::an_answer},
    {"new values", steps::new_values, Needs::agreement, true},
    {.name = "first call", .run = steps::first_call, .is_optional = true},
    {.name = "constant inputs", .run = steps::constant_inputs, .is_optional = true},
    {.name = "views", .run = steps::views, .is_optional = true},
    {.name = "unwritten output", .run = steps::unwritten_output, .is_optional = true},
    {.name = "gradient layout", .run = steps::gradient_layout, .is_optional = true},
    {.name = "repeats", .run = steps::repeats, .is_brief = true, .is_optional = true},
    {"timed calls", steps::timed_calls},
    {"extremes", steps::extremes},
    // Last, since a kernel that reads its guards may end the worker.
    {.name = "guards", .run = steps::guards, .needs = Needs::an_answer, .is_optional = true},
});

/// Why comparing an operator with itself in float64 would accuse a right answer, or prove nothing.
std::string why_uncheckable(const Call& call) {
  std::string base = base_name(call.name);
  if (base.starts_with('_')) base.erase(0, 1);
  if (base.starts_with("linalg_")) base.erase(0, 7);
  if (base == "eig" || base == "eigh" || base == "eigvals" || base == "svd")
    return "its answer is not unique";
  if (base.starts_with("empty") || base.starts_with("new_empty") || base.starts_with("resize"))
    return "its answer is not initialised";
  if (base.starts_with("as_strided")) return "its answer depends on the layout";
  return std::ranges::any_of(call.arguments, has_tensor)
             ? ""
             : "it has no input, so it could only be compared with itself";
}

/// Takes the steps in order, and turns what they found into a verdict.
class Check {
 public:
  Check(const Prepare& request, const Checks& checks, const Exchange& exchange,
        const CheckOptions& options)
      : exam_(request, checks, exchange, options) {}

  Verdict run() {
    attempt([this] {
      if (exam_.options.finds_rounding)
        exam_.verdict.rounding = find_rounding(exam_.requests, {}, exam_.options.switches);
    });
    for (const Step& step : all_steps) take(step);
    if (exam_.checks.has_swaps && stopped_by_ == Outcome::ok)
      attempt([this] { review_swaps(exam_); });
    if (stopped_by_ == Outcome::ok) attempt([this] { exam_.restore(); });
    return verdict();
  }

 private:
  /// A reference that is too large or too slow says nothing against the case.
  void attempt(const auto& action) try {
    exam_.requests.begin_step();
    action();
  } catch (const RequestFailed& failed) {
    const Failure& failure = failed.failure;
    stopped_by_ = failure.outcome;
    if (exam_.agreement.result == differs) return;
    if (is_fault(failure.outcome) && retry() != CheckRetry::uncut) throw;
    exam_.agreement = {undecidable, failure.evidence};
  }

  [[nodiscard]] CheckRetry retry() const {
    const std::optional<Judge>& judge = exam_.judge;
    const CheckRetry own = judge ? judge->references().retry() : CheckRetry::none;
    // A narrower reference could only blur an answer that a wider one has found wrong.
    if (own == CheckRetry::last_resort && exam_.agreement.result == differs)
      return CheckRetry::none;
    if (own != CheckRetry::none) return own;
    const bool lacked_memory = (stopped_by_ == Outcome::oom && exam_.agreement.result != differs) ||
                               (judge && judge->recheck_stopped_by() == Outcome::oom);
    // With more memory the whole reference might run, and speak for the kernel.
    const bool may_be_unjust =
        judge && judge->references().use().is_unconfirmed && exam_.agreement.result == differs;
    return lacked_memory || may_be_unjust || exam_.lacked_new_values ? CheckRetry::alone
                                                                     : CheckRetry::none;
  }

  /// Empty if nothing keeps it from running.
  [[nodiscard]] std::string reason_to_skip(const Step& step) const {
    const Agreement::Result so_far = exam_.agreement.result;
    if (so_far == differs) return "an earlier step failed";
    if (stopped_by_ != Outcome::ok) return "an earlier step did not finish";
    if (exam_.verdict.retiming) return "the case is timed again";
    if (exam_.request->brief_check && !step.is_brief) return "it is PyTorch's own operator";
    if (step.needs >= Needs::an_answer && !exam_.judge) return "it has no reference";
    return step.needs == Needs::agreement && so_far != agrees ? "its answer could not be judged"
                                                              : "";
  }

  steps::End run_step(const Step& step) try {
    return step.run(exam_);
  } catch (const RequestFailed& failed) {
    if (!step.is_optional || !failed.lacked_memory()) throw;
    left_out_.emplace_back(step.name);
    exam_.restore();
    return steps::not_run("oom: " + first_line(failed.failure.evidence, 200));
  }

  void take(const Step& step) {
    steps::End end = steps::not_run(reason_to_skip(step));
    if (end.reason.empty()) {
      attempt([&] { end = run_step(step); });
      if (exam_.agreement.result == differs) {
        end = {CheckStep::Result::failed, exam_.agreement.detail};
      } else if (stopped_by_ != Outcome::ok) {
        end = steps::not_run(to_text(stopped_by_) + ": " + first_line(exam_.agreement.detail, 200));
      }
    }
    exam_.verdict.steps.push_back({step.name, end.result, std::move(end.reason)});
  }

  [[nodiscard]] Finding why_unchecked() const {
    const auto& [result, detail] = std::tie(exam_.agreement.result, exam_.agreement.detail);
    if (!exam_.checks.reference && !exam_.checks.own_check && result == nothing)
      return finding("no check", "it has no reference");
    const bool is_reference = exam_.verdict.compared_calls > 0 && exam_.checks.reference &&
                              !exam_.checks.own_check && exam_.verdict.reference.slices == 0;
    if (stopped_by_ == Outcome::oom) {
      return finding(
          "check oom",
          fmt::format("check: oom: {}\n{}",
                      is_reference ? "its reference does not fit, even in the inputs' dtype; "
                                     "give it a leaner reference or a smaller shape"
                                   : "the check needs more memory; choose a smaller shape",
                      detail));
    }
    if (stopped_by_ == Outcome::timeout) {
      return finding("check timeout",
                     fmt::format("check: timeout: {}pass a longer --check-timeout\n{}",
                                 is_reference ? "its reference is too slow; " : "", detail));
    }
    return finding("undecidable", result == nothing ? "its check compared nothing" : detail);
  }

  void remark_on_limits(Verdict& verdict) const {
    if (const ReferenceUse& use = verdict.reference; !use.why_narrow.empty()) {
      verdict.findings.push_back(finding(
          "narrow reference",
          fmt::format("its reference ran in {}, since float64 {}", use.dtype, use.why_narrow)));
    }
    if (verdict.reference.is_unconfirmed) {
      verdict.findings.push_back(
          finding("only slices",
                  "its reference cannot run whole, so it ran in slices, and only a few slices were "
                  "tested for independence; check a smaller shape too"));
    }
    if (left_out_.empty()) return;
    verdict.findings.push_back(finding(
        "partial check", "the check lacked memory for these steps: " + join(left_out_, ", ")));
  }

  Verdict verdict() {
    const Agreement& agreement = exam_.agreement;
    if (exam_.judge) exam_.verdict.reference = exam_.judge->references().use();
    Verdict verdict = exam_.verdict;
    verdict.checked = agreement.result == agrees || agreement.result == differs;
    verdict.passed = agreement.result != differs;
    if (!verdict.checked) verdict.findings.push_back(why_unchecked());
    if (!exam_.checks.reference && !exam_.checks.own_check) verdict.compared_calls = 0;
    const Outcome recheck = exam_.judge ? exam_.judge->recheck_stopped_by() : Outcome::ok;
    verdict.retry = retry();
    remark_on_limits(verdict);
    if (verdict.rounding.empty() && exam_.judge) verdict.rounding = exam_.judge->rounding();
    if (verdict.passed) return verdict;
    verdict.detail = agreement.detail;
    if (!exam_.has_own_error && !exam_.checks.own_check) verdict.error = agreement.relative_error;
    if (recheck == Outcome::timeout)
      verdict.findings.push_back(finding("check timeout",
                                         "ksweep ran out of time to test whether rounding explains "
                                         "the difference; pass a longer --check-timeout"));
    return verdict;
  }

  Examination exam_;
  std::vector<std::string> left_out_;  ///< The optional steps that lacked memory.
  Outcome stopped_by_ = Outcome::ok;   ///< That of a step which could not finish.
};

}  // namespace

void add_verdict(Record& record, const Verdict& verdict) {
  append(record.findings, verdict.findings);
  record.check_retry = verdict.retry;
  record.reference_dtype = verdict.reference.dtype;
  record.reference_slices = verdict.reference.slices;
  record.outcome = verdict.passed ? Outcome::ok : Outcome::wrong;
  record.checked = verdict.checked;
  record.check_steps = verdict.steps;
  record.compared_calls = verdict.compared_calls;
  record.error = verdict.error;
  record.evidence = verdict.detail;
}

std::variant<Verdict, Failure> check_case(const Prepare& request, const Checks& checks,
                                          const Exchange& exchange, const CheckOptions& options) {
  if (const std::string reason = request.call ? why_uncheckable(*request.call) : "";
      !reason.empty())
    return Verdict{.findings = {finding("no check", reason)},
                   .steps = {{.name = all_steps[0].name, .reason = reason}}};
  try {
    return Check{request, checks, exchange, options}.run();
  } catch (const RequestFailed& failed) {
    return failed.failure;
  }
}

}  // namespace ksweep
