#include <fmt/format.h>

#include <algorithm>

#include "harness/checking/chance.h"
#include "harness/checking/excuses.h"
#include "harness/checking/steps.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::steps {
namespace {

using namespace protocol;
using enum Agreement::Result;
using Role = Description::Role;

constexpr std::size_t most_random_samples = 16;
constexpr std::size_t least_random_samples = 8;
/// So many answers in a row must stand out. One might, by a rare event that the samples lacked.
constexpr int random_tries = 3;

void take_scores(Examination& exam) {
  const Scores scores = exam.requests.ask(Score{exam.ours.name});
  exam.verdict.metrics = scores.metrics;
  exam.verdict.error = scores.error.value_or(not_a_number);
  exam.has_own_error = scores.error.has_value();
}

/// The answer is wrong with other values in place of its constant weights.
void explain_by_weights(Examination& exam) {
  Judge& judge = *exam.judge;
  const std::string advice = fmt::format(
      "ksweep gave other values to {}, whose elements were all equal. If the kernel or its "
      "reference copied those weights when it was built, draw them at random in the scenario. A "
      "buffer that must keep its value needs persistent=False",
      some_of(exam.checks.varied_weights));
  if (!exam.checks.own_check) {
    const Agreement as_built = judge.judge_by(RunReference::Source::as_built, exam.ours);
    if (exam.requests.ask(AreEqual{Judge::other, judge.expected({}).name, true}).equal) {
      exam.agreement = {undecidable, "its reference does not use its constant weights"};
      exam.retime("its reference does not use the constant weights, so they were left as they are")
          .varies_weights = false;
      return;
    }
    if (as_built.result == differs && as_built.relative_error > exam.agreement.relative_error / 4)
      return;
  }
  exam.agreement.detail += "; " + advice;
}

bool was_right_at_first(Examination& exam) try {
  const Kept first{"first", {}, exam.requests.ask(TakeFirst{"first"}), false};
  return first.answer.has_original_values &&
         !exam.requests.ask(AreEqual{first.name, exam.ours.name}).equal &&
         exam.judge->judge(first).result == agrees;
} catch (const Raised&) {
  return false;
}

void explain(Examination& exam) try {
  const bool forward_differs =
      exam.checks.own_check ||
      std::ranges::any_of(exam.judge->latest().parts, [](const Part& part) {
        return part.agreement.result == differs && !part.ours.is_gradient();
      });
  if (const std::string advice = exam.judge->precision_advice(exam.ours); !advice.empty()) {
    exam.agreement.detail += "; " + advice;
  } else if (was_right_at_first(exam)) {
    exam.agreement.detail +=
        "; its first call was right, so if it keeps state between calls, give the Workload a reset "
        "function";
  } else if (forward_differs && !exam.checks.varied_weights.empty()) {
    explain_by_weights(exam);
  }
} catch (const RequestFailed&) {  // NOLINT(bugprone-empty-catch): it is wrong, explained or not.
}

/// Each says what was left out of the comparison, and why.
std::vector<std::string> uncompared(const Comparison& comparison, const Values& originals) {
  std::vector<std::string> texts =
      map_each(originals.closed_objects,
               [](const std::string& object) { return object + ", which cannot be copied"; });
  for (const Description& part : comparison.unmatched) {
    if (part.role != Role::buffer) texts.push_back(part.name + ", which only the reference has");
  }
  for (const Part& object : comparison.parts) {
    const auto is_inside = [&](const Part& part) {
      return part.ours.role == Role::member && part.ours.within == object.ours.name;
    };
    if (object.deviation.left_out && object.ours.dtype.empty() &&
        std::ranges::none_of(comparison.parts, is_inside))
      texts.push_back(
          fmt::format("{}, which is {}", object.ours.title(), first_line(object.ours.text, 60)));
  }
  return texts;
}

void remark_on_parts(Examination& exam) {
  const Comparison& comparison = exam.judge->latest();
  if (const auto texts = uncompared(comparison, exam.originals); !texts.empty())
    exam.add("not compared", "not compared: " + some_of(texts, "; "));
  // It may keep that state in plain tensors, where it cannot be found.
  const Descriptions buffers = filter(
      comparison.unmatched, [](const Description& part) { return part.role == Role::buffer; });
  if (!buffers.empty()) {
    exam.add("missing state", "its reference updates buffers that the kernel lacks: " +
                                  some_of(map_each(buffers, &Description::name)));
  }
  for (const Part& part : comparison.parts) {
    if (const std::string text = excuses::one_sided_rounding(part);
        !text.empty() && !exam.checks.is_own_reference)
      return exam.add("rounding rule", text);
  }
}

std::vector<Summary> summarise(Examination& exam, const Kept& kept) {
  const Summarise request{kept.name, exam.judge->expected({}).name, exam.ours.name};
  return exam.requests.ask(request).summaries;
}

/// Empty unless some part stands out among the reference's answers.
std::string outlier_in(const std::vector<Summary>& ours,
                       const std::map<std::string, std::vector<Summary>>& samples) {
  for (const Summary& own : ours) {
    const std::vector<Summary> others = value_or(samples, own.part);
    if (others.size() < least_random_samples) continue;
    if (const std::string how = how_it_stands_out(own, others); !how.empty())
      return own.part + " " + how;
  }
  return "";
}

}  // namespace

End answer(Examination& exam) {
  const Checks& checks = exam.checks;
  const bool is_judged = checks.reference || checks.own_check;
  if (is_judged || checks.scores_output) {
    exam.begin();
    exam.ours = exam.call({});
  }
  // Before the reference, which may end the worker. A wrong answer's figures are worth having,
  // but it may well break the code that finds them.
  std::optional<RequestFailed> unscored;
  try {
    if (checks.scores) take_scores(exam);
  } catch (const RequestFailed& failed) {
    if (failed.failure.fatal) throw;
    unscored = failed;
  }
  Agreement& agreement = exam.agreement;
  if (is_judged) agreement = exam.judge->judge(exam.ours);
  if (unscored && agreement.result != differs) throw RequestFailed{*unscored};
  if (!exam.has_own_error && !checks.own_check &&
      (agreement.result == agrees || agreement.is_inexact))
    exam.verdict.error = agreement.relative_error;

  if (agreement.result == differs) {
    explain(exam);
  } else if (const std::string& lazy = exam.ours.answer.lazy;
             !lazy.empty() && !exam.request->reads_outputs) {
    exam.retime("it returns a " + lazy + ", so the time includes reading that output")
        .reads_outputs = true;
  } else if (is_judged) {
    remark_on_parts(exam);
  }
  if (agreement.result == agrees) return passed();
  return not_run(is_judged ? agreement.detail : "it has no reference");
}

// The worker varied them before the first call, so the answer has already been judged with them.
End constant_weights(Examination& exam) {
  const Checks& checks = exam.checks;
  if (!checks.constant_weights.empty()) {
    const std::string text = some_of(checks.constant_weights) +
                             " stayed constant, since the reference has no matching weights, so a "
                             "kernel that ignores them could pass";
    exam.add("constant weights", text);
    return not_run(text);
  }
  return checks.varied_weights.empty() ? not_run("no weight was given other values")
                                       : passed(some_of(checks.varied_weights));
}

End statistics(Examination& exam) {
  if (!exam.agreement.is_random) return not_run("the reference is not random");
  if (exam.checks.is_own_reference) return not_run("it is its own reference");
  std::vector<Summary> ours = summarise(exam, exam.ours);
  if (std::ranges::none_of(ours, has_statistics)) return not_run("its answer has too few elements");

  std::map<std::string, std::vector<Summary>> samples;
  std::size_t count = 0;
  bool varies = false;
  for (; count < most_random_samples && exam.requests.spent() < exam.options.limit / 2; ++count) {
    const Kept sample = exam.judge->reference(
        exam.ours, {.name = Judge::other,
                    .seed = exam.judge->seed_for(fmt::format("sample {}", count)),
                    .source = RunReference::Source::anew});
    for (const Summary& summary : summarise(exam, sample)) {
      std::vector<Summary>& all = samples[summary.part];
      all.push_back(summary);
      varies = varies || summary.overlap != all[0].overlap;
    }
  }
  if (count < least_random_samples) return not_run("its reference needs a longer --check-timeout");
  if (!varies) return not_run("the reference draws from a generator of its own");

  for (int tries = 1;; ++tries) {
    const std::string outlier = outlier_in(ours, samples);
    if (outlier.empty()) {
      exam.agreement.detail += ", and the answer's statistics match it";
      return passed();
    }
    if (tries == random_tries) {
      exam.agreement = {differs, "the reference is random, but " + outlier, not_a_number};
      return {};
    }
    ours = summarise(exam, exam.call({}, exam.call_on({}, "random again")));
  }
}

End views(Examination& exam) {
  if (exam.checks.own_check || exam.checks.is_own_reference)
    return not_run("it has no separate reference");
  const auto is_view_in = [](const Kept& kept, const Description& output) {
    const Description* const own = find_part(kept.answer, output.name);
    return own != nullptr && !own->within.empty();
  };
  // An input that receives the output may have held that output already, on one set of values.
  const Descriptions views = filter(outputs_of(exam.ours.answer), [&](const Description& output) {
    return !output.within.empty() && (!exam.newer || is_view_in(*exam.newer, output));
  });
  if (views.empty()) return passed();
  // Whether `contiguous` or `to` copies depends on the layout and the dtype that it is given.
  const Kept own = exam.judge->unwidened_reference(exam.ours).value_or(exam.judge->expected({}));
  const auto copied = std::ranges::find_if(
      views, [&](const Description& output) { return !is_view_in(own, output); });
  if (copied == views.end()) return passed();
  const std::string text = fmt::format("{} is a view of {}, where its reference makes a copy",
                                       copied->name, copied->within);
  exam.add("view", text);
  return passed(text);
}

std::string some_of(const std::vector<std::string>& names, const char* separator) {
  constexpr std::ptrdiff_t most = 4;
  if (std::ssize(names) <= most) return join(names, separator);
  return fmt::format("{} and {} more", join({names.begin(), names.begin() + most - 1}, separator),
                     std::ssize(names) - most + 1);
}

}  // namespace ksweep::steps
