#include "harness/checking/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/checking/findings.h"
#include "harness/checking/tolerance.h"
#include "harness/core/checksum.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Findings::Result;
using tolerance::Descriptions;

struct RequestFailed {
  Failure failure;
};

/// An answer that the worker keeps.
struct Kept {
  std::string name;
  Answer answer;
  std::optional<Gradients> gradients;

  /// Its outputs, then its gradients, with nothing for an input that takes none.
  [[nodiscard]] std::vector<std::optional<Description>> parts() const {
    std::vector<std::optional<Description>> all{answer.outputs.begin(), answer.outputs.end()};
    if (gradients) append(all, gradients->of_inputs);
    return all;
  }
};

Descriptions joined(Descriptions first, const Descriptions& second) {
  append(first, second);
  return first;
}

bool is_inexact(const Description& tensor) { return tolerance::epsilon({tensor}) > 0; }

/// Why comparing an operator with itself in float64 would accuse a right answer, or prove nothing.
std::string why_uncheckable(const Call& call) {
  std::string base = call.name.substr(0, call.name.find('.'));
  base.erase(0, base.rfind(':') + 1);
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

class Check {
 public:
  Check(const Prepare& request, const Prepared& prepared, const Exchange& exchange, Nanos limit)
      : request_(&request),
        prepared_(&prepared),
        checks_(prepared.checks),
        exchange_(&exchange),
        limit_(limit) {
    const Value* const pass = find_value(request.point, "pass");
    differentiates_ = pass != nullptr && *pass != Value{"fwd"};
  }

  Verdict run() {
    if (const std::string reason = request_->call ? why_uncheckable(*request_->call) : "";
        !reason.empty())
      return {.detail = reason};
    try {
      if (checks_.reference || checks_.own_check || checks_.scores_output) call_and_compare();
    } catch (const RequestFailed& failed) {
      if (failed.failure.outcome != Outcome::skipped) throw;
      findings_ = {undecidable, failed.failure.evidence};
      if (ours_.name.empty() && checks_.scores_output) return verdict({});
    }
    // A wrong answer's figures are worth having, but it may well break the code that finds them.
    const Reply scores = checks_.scores ? send(Score{ours_.name}) : Scores{};
    const auto* const failure = std::get_if<Failure>(&scores);
    if (failure != nullptr && failure->fatal) throw RequestFailed{*failure};
    if (findings_.result == differs && can_recheck_) recheck();
    if (failure != nullptr && findings_.result != differs) throw RequestFailed{*failure};
    return verdict(failure == nullptr ? std::get<Scores>(scores) : Scores{});
  }

 private:
  void call_and_compare() {
    const bool judged = checks_.reference || checks_.own_check;
    ours_ = {"ours", ask(Run{"ours", judged ? std::optional{*request_} : std::nullopt,
                             checks_.own_check, tolerance::underflow()})};
    const Answer& answer = ours_.answer;
    bool saw_gradients = answer.own_check.saw_gradients;
    if (checks_.own_check) {
      findings_ = judge(answer.own_check, tolerance::epsilon(answer.outputs, answer.tf32));
    } else if (checks_.reference) {
      // Ours first, so that its graph is freed before the reference builds one.
      if (differentiates_) {
        ours_.gradients = ask(Differentiate{ours_.name, seed_for("check")});
        saw_gradients =
            std::ranges::any_of(ours_.gradients->of_inputs, &std::optional<Description>::has_value);
      }
      expected_ = first_reference();
      can_recheck_ = expected_.parts().size() == ours_.parts().size();
      findings_ = compare(ours_);
    }
    if (differentiates_ && !saw_gradients && findings_.result != nothing)
      findings_.add("the check", {undecidable, "saw no gradient"});
  }

  Kept first_reference() {
    // Where nothing can be widened, an operator's reference is at least not the very computation.
    rearrange_ = request_->call && tolerance::epsilon(ours_.answer.inputs) <=
                                       tolerance::epsilon({{.dtype = "float64"}});
    try {
      return reference({.name = "expected"});
    } catch (const RequestFailed& failed) {
      const std::string summary = first_line(failed.failure.evidence, 200);
      if (failed.failure.outcome != Outcome::error || failed.failure.fatal) throw;
      if (request_->call)
        throw RequestFailed{{Outcome::skipped, "the reference failed: " + summary}};
      if (summary.find("type") == std::string::npos && summary.find("Double") == std::string::npos)
        throw;
    }
    widen_ = false;  // A reference that holds float32 weights of its own cannot take float64.
    return reference({.name = "expected"});
  }

  /// With its gradients, if its outputs are like ours.
  Kept reference(RunReference request) {
    request.inputs_of = ours_.name;
    request.widen = widen_;
    request.rearrange = rearrange_;
    Kept kept{request.name, ask(request)};
    const auto alike = [](const Description& a, const Description& b) {
      return a.sizes == b.sizes && is_inexact(a) == is_inexact(b);
    };
    if (ours_.gradients && std::ranges::equal(kept.answer.outputs, ours_.answer.outputs, alike))
      kept.gradients = ask(Differentiate{kept.name});
    return kept;
  }

  /// Judges the very same answer again, so that a kernel which is wrong only now and then gets no
  /// second try. If that cannot be done, the answer stays wrong.
  void recheck() try {
    spent_ = {};
    const Kept repeated =
        reference({.name = "other", .source = *request_, .seed = seed_for("recheck")});
    if (repeated.parts().size() != expected_.parts().size() ||
        compare(repeated).result == differs) {
      findings_ = {undecidable, "the reference is random"};
      return;
    }
    if (checks_.tolerance.growth > 0 || checks_.tolerance.relative) return;
    const Descriptions call = joined(ours_.answer.outputs, ours_.answer.inputs);
    const double step = tolerance::nudge * allowance_for(call.at(0), call).relative;
    for (int direction = 0; direction < tolerance::nudge_directions; ++direction) {
      // Both ways, so that an input near a kink, as of relu, is sure to cross it.
      for (const double nudge : {step, -step}) {
        reference({.name = "other",
                   .nudge = nudge,
                   .nudge_seed = seed_for(fmt::format("nudge {}", direction))});
        ask(AddSlack{expected_.name, "other"});
      }
    }
    findings_ = compare(ours_);
  } catch (const RequestFailed&) {
    return;
  }

  /// `limiting` are the tensors whose precision it can have at best.
  [[nodiscard]] Allowance allowance_for(const Description& part,
                                        const Descriptions& limiting) const {
    const Answer& answer = ours_.answer;
    const StatedTolerance stated =
        tolerance::with_growth(checks_.tolerance, part, joined(answer.inputs, answer.outputs));
    return {tolerance::relative(tolerance::epsilon(limiting, answer.tf32), stated),
            stated.magnitude, tolerance::slack_weight};
  }

  /// With the expected answer, under the tolerances of ours.
  Findings compare(const Kept& actual) {
    const std::size_t outputs = actual.answer.outputs.size();
    if (outputs != expected_.answer.outputs.size()) {
      return {differs,
              fmt::format("the workload returns {} values, and its reference {}", outputs,
                          expected_.answer.outputs.size()),
              INFINITY};
    }
    const auto ours = ours_.parts();
    const auto found = actual.parts();
    const auto wanted = expected_.parts();
    Compare request{actual.name, expected_.name};
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      // A float64 result of float32 inputs is only as good as float32. An integer is exact.
      const Description part = ours.at(i).value_or(Description{});
      request.allowances.push_back(allowance_for(
          part, is_inexact(part) ? joined({part}, ours_.answer.inputs) : Descriptions{}));
    }
    const std::vector<Deviation> deviations = ask(request).deviations;
    Findings findings;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!found.at(i) || !wanted[i]) continue;
      Findings one = judge(*found[i], *wanted[i], request.allowances[i], deviations[i]);
      if (one.result == agrees && is_needlessly_coarse(*found[i], *wanted[i]))
        one = {undecidable, "has a coarser dtype than its inputs; state a tolerance"};
      findings.add(i < outputs ? fmt::format("output {}", i)
                               : fmt::format("the gradient of input {}", i - outputs),
                   one);
    }
    return findings;
  }

  /// An answer must not earn a wider tolerance by being rounded further than it was asked to be.
  [[nodiscard]] bool is_needlessly_coarse(const Description& part,
                                          const Description& wanted) const {
    const double given = tolerance::epsilon(ours_.answer.inputs);
    return !checks_.tolerance.relative && given > 0 &&
           tolerance::epsilon({part}) > std::max(given, tolerance::epsilon({wanted}));
  }

  [[nodiscard]] Verdict verdict(const Scores& scores) const {
    Verdict verdict{.checked = findings_.result == agrees || findings_.result == differs,
                    .passed = findings_.result != differs,
                    .detail = findings_.detail,
                    .metrics = scores.metrics};
    if (verdict.checked && !checks_.own_check) verdict.error = findings_.relative_error;
    if (scores.has_error) verdict.error = scores.error;
    if (verdict.detail.empty() && ours_.answer.inputs_changed && !prepared_->per_call)
      verdict.detail = "each call saw what the last wrote to its inputs; set in_place";
    if (verdict.detail.empty() && ours_.gradients && ours_.gradients->parameters > 0)
      verdict.detail = "gradients were checked by the inputs, not by the parameters";
    return verdict;
  }

  /// Halved, since a worker counts up from it.
  [[nodiscard]] std::int64_t seed_for(std::string_view purpose) const {
    return derive_seed(request_->seed, purpose) / 2;
  }

  Reply send(const Request& request) {
    Response response = (*exchange_)(request, limit_ - spent_);
    spent_ += response.elapsed;
    return std::move(response.reply);
  }

  template <typename Asked>
  Asked::Reply ask(const Asked& request) {
    Reply reply = send(request);
    if (const auto* const failure = std::get_if<Failure>(&reply)) throw RequestFailed{*failure};
    return std::get<typename Asked::Reply>(std::move(reply));
  }

  const Prepare* request_;
  const Prepared* prepared_;
  Checks checks_;
  const Exchange* exchange_;
  Nanos limit_;
  Nanos spent_{};
  bool differentiates_ = false;
  bool widen_ = true;
  bool rearrange_ = false;
  bool can_recheck_ = false;
  Kept ours_;
  Kept expected_;
  Findings findings_;
};

}  // namespace

std::variant<Verdict, Failure> check_case(const Prepare& request, const Prepared& prepared,
                                          const Exchange& exchange, Nanos limit) {
  try {
    return Check{request, prepared, exchange, limit}.run();
  } catch (const RequestFailed& failed) {
    return failed.failure;
  }
}

}  // namespace ksweep
