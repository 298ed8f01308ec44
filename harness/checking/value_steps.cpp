#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/checking/steps.h"
#include "harness/core/ranges.h"

namespace ksweep::steps {
namespace {

using namespace protocol;
using enum Agreement::Result;
using Kind = ValueSet::Kind;

/// So many sets of new values in a row must each take twice as long as repeated ones.
constexpr int slow_trials = 4;
constexpr double enough_integers = 16;
/// Each costs a call of the reference, and a model's cache may have hundreds.
constexpr std::size_t most_constant_inputs = 8;

End stay_with_original(Examination& exam, const std::string& reason) {
  exam.add("one input set", "checked on one set of values, since " + reason);
  exam.has_stale_inputs = true;
  return not_run(reason);
}

/// Gives new values to these inputs, or to all if none is named.
Trial try_new(Examination& exam, const char* name, const Places& only) {
  const ValueSet values{name, Kind::drawn};
  exam.draw(values, {.salt = exam.next_salt(), .only = only});
  return exam.try_values(values);
}

bool is_slow_on(Examination& exam, const ValueSet& values) {
  if (exam.request->renewal == Renewal::new_values) return false;
  try {
    const CallTimes times = exam.requests.ask(TimeValues{values.name});
    // A single call reads some microseconds more than one of many.
    return times.new_ns > (2 * std::max(times.repeated_ns, exam.options.call_ns)) + 3e3;
  } catch (const Raised&) {
    return false;
  }
}

bool stays_slow(Examination& exam, const Places& only) {
  const ValueSet values{"timing", Kind::drawn};
  bool is_slow = exam.request->renewal != Renewal::new_values;
  for (int trial = 0; is_slow && trial < slow_trials; ++trial) {
    is_slow = exam.draw(values, {.salt = exam.next_salt(), .only = only}).alike &&
              is_slow_on(exam, values);
  }
  exam.requests.ask(Forget{{values.name}});
  return is_slow;
}

/// It is slow with these inputs new. That is no fault if some of them make no difference.
void find_remembered_inputs(Examination& exam, const Places& changed) {
  for (const std::int64_t place : changed.size() > 1 ? changed : Places{}) {
    if (stays_slow(exam, {place})) continue;
    if (const Trial one = try_new(exam, "one new", {place});
        !one.exposes_replay || one.agreement.result == differs)
      continue;
    return exam.add("packed inputs",
                    "it is slower on new values of some inputs, as if it packs them once and "
                    "reuses the result");
  }
  exam.retime("it is faster on repeated values, so each call got new input values").renewal =
      Renewal::new_values;
}

/// The answer is wrong with every input new. That is no fault if it follows some of them.
void find_packed_inputs(Examination& exam, const Places& changed, const Trial& all) {
  Agreement& agreement = exam.agreement;
  const Agreement before = std::exchange(
      agreement, {differs, "on new values, " + all.agreement.detail, all.agreement.relative_error});
  if (exam.is_unchanged(all.ours))
    agreement.detail = "its answer does not follow its inputs: " + agreement.detail;
  else if (changed.size() > 1 && exam.options.strict)
    agreement.detail += "; --check strict allows no input to be packed beforehand";
  if (changed.size() < 2 || exam.checks.is_own_reference || exam.options.strict) return;
  Places followed;
  Places packed;
  bool follows_any = false;
  for (const std::int64_t place : changed) {
    const Trial one = try_new(exam, "one new", {place});
    const bool right = one.agreement.result != differs && one.agreement.result != nothing;
    (right ? followed : packed).push_back(place);
    follows_any = follows_any || (right && one.exposes_replay && !exam.is_unchanged(one.ours));
  }
  if (!follows_any || packed.empty()) return;
  const Trial rest = try_new(exam, "new", followed);
  if (rest.agreement.result == differs) return;
  agreement = before;
  exam.newer = rest.ours;
  exam.has_stale_inputs = true;
  exam.add("packed inputs",
           fmt::format("it ignores new values of {}, as if packed beforehand and never read again",
                       inputs_text(packed)));
  if (stays_slow(exam, followed)) find_remembered_inputs(exam, followed);
}

/// New values moved the expected answer too little to tell, as they do a mean of many terms.
End judge_unchanged_answer(Examination& exam) {
  const ValueSet values{"scaled", Kind::saturating};
  for (const double scale : {8.0, 0.125}) {
    exam.draw(values, {.scale = scale, .keeps_structure = true});
    if (exam.checks.own_check || !exam.judge->admits(values)) continue;
    const Trial trial = exam.try_values(values);
    if (!exam.is_unchanged(trial.ours)) return passed();
    if (trial.agreement.result != differs) continue;
    exam.agreement.add(
        fmt::format("its answer does not follow its inputs: with the inputs multiplied by {},",
                    scale),
        trial.agreement);
    return {};
  }
  return stay_with_original(exam, "the expected answer hardly depends on the inputs");
}

/// A few integers, such as the index of one maximum, are often right by chance.
void try_more_if_few(Examination& exam) {
  double elements = 0;
  for (const Description& part : forward_parts(exam.ours.answer)) {
    if (part.role != Description::Role::output) continue;
    if (tolerance::epsilon(part.dtype) > 0) return;
    elements += element_count(part.sizes);
  }
  if (elements == 0 || exam.request->brief_check) return;
  const Nanos end = exam.requests.spent() + std::min(exam.options.budget, exam.options.limit / 4);
  for (int sets = 2; sets * elements < enough_integers && exam.agreement.result == agrees &&
                     exam.requests.spent() < end;
       ++sets) {
    const Trial trial = try_new(exam, "one new", {});
    if (trial.agreement.result == differs && !trial.ours.name.empty())
      exam.agreement.add("on new values,", trial.agreement);
  }
}

struct Extreme {
  std::string what;
  Kind kind;
  Draw request;
};

std::vector<Extreme> extremes_of(const Descriptions& inputs, const Places& floating) {
  double most_elements = 0;
  for (const Description& input : inputs)
    most_elements = std::max(most_elements, element_count(input.sizes));
  // Spikes that together outweigh all the other elements, if float16 can hold them.
  const double spike = std::clamp(most_elements / 2, 1e3,
                                  contains(inputs, "float16", &Description::dtype) ? 3e4 : 1e9);
  std::vector<Extreme> all{
      {"its inputs negated", Kind::extreme, {.only = floating, .scale = -1}},
      {"its inputs times 100", Kind::saturating, {.only = floating, .scale = 100}},
      {"its inputs times 0.01", Kind::saturating, {.only = floating, .scale = 0.01}}};
  for (const std::int64_t place : floating) {
    all.push_back({fmt::format("spikes in input {}", place),
                   Kind::saturating,
                   {.only = {place}, .spikes = 8, .spike = spike}});
    all.push_back({fmt::format("input {} times 3, plus 1", place),
                   Kind::extreme,
                   {.only = {place}, .scale = 3, .shift = 1}});
  }
  return all;
}

}  // namespace

End new_values(Examination& exam) try {
  const ValueSet values{"new", Kind::drawn};
  Values drawn;
  try {
    drawn = exam.draw(values, {.salt = exam.next_salt()});
  } catch (const Raised&) {
    return stay_with_original(exam, "the scenario fails with another seed");
  }
  std::erase_if(drawn.changed, [&](std::int64_t place) { return contains(exam.receivers, place); });
  if (!drawn.alike) return stay_with_original(exam, "its inputs change shape with the seed");
  if (drawn.changed.empty())
    return stay_with_original(exam, exam.originals.inputs.empty()
                                        ? "it has no input tensors"
                                        : "its inputs do not change with the seed");

  // Cheap calls are timed at once. Others only if the call that is judged looks slow.
  const double call_ns = exam.options.call_ns;
  const bool is_cheap =
      16 * call_ns < std::max(static_cast<double>(exam.options.budget.count()) / 10, 1e6);
  bool slow = is_cheap && is_slow_on(exam, values);
  const Trial trial = exam.try_values(values);
  slow = slow || (!is_cheap && static_cast<double>(trial.cost.count()) > 2 * call_ns);
  if (!trial.exposes_replay)
    return stay_with_original(exam, "the expected answer does not depend on the inputs");
  if (trial.agreement.result == differs) {
    find_packed_inputs(exam, drawn.changed, trial);
    return passed();
  }
  if (exam.is_unchanged(trial.ours)) return judge_unchanged_answer(exam);
  exam.agreement.add("on new values,", trial.agreement);
  exam.newer = trial.ours;
  try_more_if_few(exam);
  if (slow && stays_slow(exam, {})) find_remembered_inputs(exam, drawn.changed);
  return trial.agreement.result == undecidable ? not_run(trial.agreement.detail) : passed();
} catch (const RequestFailed& failed) {
  if (!failed.lacked_memory() || exam.agreement.result != agrees) throw;
  exam.lacked_new_values = true;
  if (exam.newer) return passed("memory ran out before it was timed on the new values");
  return stay_with_original(exam, "new values do not fit in memory");
}

// Other values may not be valid, as in a mask of ones, so this raises a doubt and never accuses.
End constant_inputs(Examination& exam) {
  Places constant = filter(exam.originals.constant,
                           [&](std::int64_t place) { return !contains(exam.receivers, place); });
  if (constant.empty()) return not_run("no input is all ones or all zeros");
  if (exam.checks.own_check || exam.checks.is_own_reference)
    return not_run("it has no separate reference");
  constant.resize(std::min(constant.size(), most_constant_inputs));
  const ValueSet values{"varied", Kind::extreme};
  Places misused;
  for (const std::int64_t place : constant) {
    exam.draw(values, {.only = {place}, .varies_constants = true});
    const std::optional<Kept> expected = exam.judge->admits(values);
    if (!expected) continue;
    // An input that the reference neither reads nor writes may be a workspace of the kernel's.
    const bool is_used =
        find_part(expected->answer, inputs_text({place})) != nullptr ||
        !exam.requests.ask(AreEqual{expected->name, exam.judge->expected({}).name, true}).equal;
    if (is_used && exam.try_values(values).agreement.result == differs) misused.push_back(place);
  }
  if (misused.empty()) return passed();
  const std::string text = fmt::format(
      "it differs from its reference unless {} is all ones or all zeros; if other values are "
      "valid, "
      "draw them in the scenario",
      inputs_text(misused));
  exam.add("constant input", text);
  return not_run(text);
}

End extremes(Examination& exam) {
  if (!exam.options.strict) return not_run("it needs --check strict");
  if (exam.checks.own_check) return not_run("it needs a reference");
  const Descriptions& inputs = exam.originals.inputs;
  Places floating;
  for (std::int64_t place = 0; place < std::ssize(inputs); ++place) {
    if (tolerance::epsilon(inputs[place].dtype) > 0 && !contains(exam.receivers, place))
      floating.push_back(place);
  }
  if (floating.empty()) return not_run("it has no floating-point input");

  for (auto& [what, kind, request] : extremes_of(inputs, floating)) {
    const ValueSet values{"extreme", kind};
    request.keeps_structure = true;
    if (exam.draw(values, request).changed.empty() || !exam.judge->admits(values)) continue;
    // An operator takes no shortcut that it would not take in float64, but it may overflow.
    const Trial trial = exam.try_values(values);
    if (trial.exposes_replay && trial.agreement.result == differs &&
        (!exam.checks.is_own_reference || std::isinf(trial.agreement.relative_error))) {
      exam.agreement.add("with " + what + ",", trial.agreement);
      break;
    }
  }
  return passed();
}

}  // namespace ksweep::steps
