#include <fmt/format.h>

#include <algorithm>

#include "harness/checking/steps.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::steps {
namespace {

using namespace protocol;
using enum Agreement::Result;

/// Enough to meet a fault of one call in ten, 999 times in 1,000.
constexpr std::int64_t most_repeats = 66;
/// Sums in another order stay far below this share of the largest gradient.
constexpr double most_drift = 0.05;

constexpr const char* renewed_already = "each timed call had its own copies of the inputs";

void accuse_if_wrong(Examination& exam, const std::string& when, const Agreement& found) {
  if (found.result == differs) exam.agreement.add(when, found);
}

}  // namespace

End first_call(Examination& exam) try {
  Kept first{
      "first", {"first", ValueSet::Kind::drawn}, exam.requests.ask(TakeFirst{"first"}), false};
  ++exam.verdict.compared_calls;
  if (first.answer.has_original_values) {
    first.values = {};
    accuse_if_wrong(exam, "in its first call,", exam.judge_again(first));
    exam.requests.ask(Forget{{first.name}});
    return passed();
  }
  // A reference or a check may be unable to follow other values, which the next calls' answers
  // show.
  if (!exam.newer)
    return not_run("the first call had new input values, on which no answer could be judged");
  accuse_if_wrong(exam, "in its first call,", exam.judge->judge(first));
  return passed();
} catch (const Raised& failed) {
  return not_run(first_line(failed.failure.evidence, 200));
}

// Each timed call saw what the last had written, which is harmless only in an output's buffer.
End overwritten_inputs(Examination& exam) {
  if (exam.request->renewal != Renewal::as_declared) return not_run(renewed_already);
  const Places& overwritten = exam.ours.answer.overwritten;
  if (exam.ours.answer.grows_inputs) {
    exam.retime("it adds to an object among its inputs, so each call got copies of the inputs")
        .renewal = Renewal::copies;
    return passed();
  }
  if (overwritten.empty()) return passed();
  const ValueSet junk{"junk", ValueSet::Kind::extreme};
  const Places changed = exam.draw(junk, {.only = overwritten, .scale = -0.5, .shift = 1}).changed;
  try {
    if (changed == overwritten && exam.is_unchanged(exam.call(junk))) {
      exam.receivers = overwritten;
      return passed("it writes its output to " + inputs_text(overwritten));
    }
  } catch (const Raised&) {  // NOLINT(bugprone-empty-catch)
  }
  exam.retime("it writes to " + inputs_text(overwritten) +
              ", so each call got copies of the inputs")
      .renewal = Renewal::copies;
  return passed();
}

End overwritten_gradients(Examination& exam) try {
  if (!differentiates(*exam.request)) return not_run("it has no backward pass");
  if (exam.request->renewal != Renewal::as_declared) return not_run(renewed_already);
  const Spoils spoils = exam.requests.ask(ProbeBackward{});
  if (spoils.seeds || spoils.drift > most_drift) {
    exam.retime(fmt::format(
                    "its backward writes over {}, so each call got its own copy",
                    spoils.seeds ? "the gradient that it is given" : "a tensor that forward saved"))
        .renewal = Renewal::copies;
  }
  return passed();
} catch (const Raised& failed) {
  return not_run(first_line(failed.failure.evidence, 200));
}

End gradient_layout(Examination& exam) try {
  if (!differentiates(*exam.request) || !exam.checks.loss)
    return not_run("it has no backward pass that starts from a loss");
  if (exam.checks.own_check) return not_run("its own check chooses the gradients");
  // The original values under another name, since the reference's answer depends on the gradients.
  const ValueSet values{"loss", ValueSet::Kind::drawn};
  const auto call_with = [&](Run::Seeds seeds, const char* name) {
    Run run = exam.call_on(values, name);
    run.seeds = seeds;
    return exam.call(values, run);
  };
  exam.draw(values);
  const Kept strided = call_with(Run::Seeds::loss, "strided");
  if (!strided.answer.strided_seeds) return passed();
  const Kept contiguous = call_with(Run::Seeds::contiguous_loss, "contiguous");
  if (exam.requests.ask(AreEqual{strided.name, contiguous.name}).equal) return passed();
  const Agreement found = exam.judge->judge(strided);
  if (found.result != differs) return passed();
  exam.judge->forget(values);
  if (exam.judge->judge(contiguous).result == differs)
    return not_run("rounding decides the gradients that come from its loss");
  exam.agreement.add("with the gradient that its loss gives it, which is not contiguous,", found);
  return {};
} catch (const Raised& failed) {
  return not_run(first_line(failed.failure.evidence, 200));
}

// In turn on both sets of values, so that a call which writes nothing shows too.
End repeats(Examination& exam) {
  const CheckOptions& options = exam.options;
  const Nanos limit =
      std::min(options.budget / (exam.request->brief_check ? 10 : 1), options.limit / 2);
  if (exam.request->brief_check && options.call_ns > static_cast<double>(limit.count()))
    return not_run("one call outlasts a tenth of the budget");
  std::vector<Kept> answers{exam.ours};
  if (exam.newer) answers.push_back(*exam.newer);
  const Repeats made =
      exam.requests.ask(Repeat{map_each(answers, &Kept::name), most_repeats, limit});
  exam.verdict.compared_calls += made.calls;
  exam.needs_restoring();
  for (Kept& answer : answers) {
    answer.name += " again";
    if (!contains(made.unequal, answer.name)) continue;
    accuse_if_wrong(exam, "in one of its repeated calls,", exam.judge->judge(answer));
  }
  return passed(counted(made.calls, "call"));
}

End timed_calls(Examination& exam) {
  if (exam.request->kept_calls == 0) return not_run("it needs --check strict");
  // As with any new values, a reference or a check may be unable to follow them.
  if (!exam.newer) return not_run("no answer could be judged on new input values");
  const ValueSet values{"timed", ValueSet::Kind::drawn};
  std::size_t calls = 0;
  try {
    for (; exam.agreement.result == agrees; ++calls) {
      exam.judge->forget(values);
      const Kept timed{values.name, values, exam.requests.ask(TakeTimed{values.name})};
      ++exam.verdict.compared_calls;
      accuse_if_wrong(exam, "in a timed call,", exam.judge->judge(timed));
    }
  } catch (const Raised& failed) {
    if (calls == 0) return not_run(first_line(failed.failure.evidence, 200));
  }
  return passed(counted(calls, "call"));
}

}  // namespace ksweep::steps
