#include "harness/checking/examination.h"

#include <fmt/ranges.h>

#include "harness/core/checksum.h"
#include "harness/core/text.h"

namespace ksweep {

using namespace protocol;
using enum Agreement::Result;

Examination::Examination(const Prepare& request, Checks checks, const Exchange& exchange,
                         CheckOptions options)
    : request(&request),
      checks(std::move(checks)),
      options(std::move(options)),
      requests(exchange, this->options.limit) {}

void Examination::begin() {
  try {
    originals = requests.ask(Draw{ValueSet{}.name});
  } catch (const RequestFailed& failed) {
    if (!failed.lacked_memory()) throw;
    originals = requests.ask(Draw{.name = ValueSet{}.name, .from_timed = true});
  }
  judge.emplace(requests, *request, checks, originals.inputs, options.switches,
                ReferenceOptions{.call_ns = options.call_ns,
                                 .patience = options.limit / 4,
                                 .slowdowns = options.slowdowns,
                                 .retry = options.retry});
}

Values Examination::draw(const ValueSet& values, Draw request) {
  judge->forget(values);
  needs_restoring();
  request.name = values.name;
  return requests.ask(request);
}

Run Examination::call_on(const ValueSet& values, std::string name) const {
  const bool has_gradients = differentiates(*request) && checks.reference && !checks.own_check &&
                             values.kind != ValueSet::Kind::saturating;
  return {.name = name.empty() ? "ours " + values.name : std::move(name),
          .values = values.name,
          .seeds = has_gradients ? Run::Seeds::random : Run::Seeds::none,
          .gradient_seed = values.kind == ValueSet::Kind::original ? request->gradient_seed
                                                                   : judge->seed_for(values.name),
          // An operator may leave part of an auxiliary output unset, as its reference then does.
          .fills_memory = !checks.is_own_reference};
}

Kept Examination::call(const ValueSet& values, const Run& run) {
  Kept kept{run.name, values, requests.ask(run)};
  ++verdict.compared_calls;
  return kept;
}

Trial Examination::try_values(const ValueSet& values) {
  Trial trial;
  const Nanos before = requests.spent();
  try {
    trial.ours = call(values);
    trial.cost = requests.spent() - before;
  } catch (const Raised& failed) {
    const bool exposes_replay =
        !checks.own_check && failed.failure.outcome != Outcome::skipped && judge->admits(values);
    return {.agreement = {differs, "it raises " + first_line(failed.failure.evidence, 200)},
            .exposes_replay = exposes_replay};
  }
  try {
    trial.agreement = judge->judge(trial.ours);
    // An own check is not asked whether it can tell, once a changed answer has passed it.
    trial.exposes_replay =
        (checks.own_check && trial.agreement.result != differs && !is_unchanged(trial.ours)) ||
        !judge->holds_for(ours, values);
  } catch (const Raised&) {  // NOLINT(bugprone-empty-catch)
  }
  return trial;
}

Agreement Examination::judge_again(const Kept& again) {
  // A scenario's own check finds the gradients itself, so equal outputs are not the whole answer.
  const bool is_whole = !(checks.own_check && differentiates(*request) && again.has_graph);
  return is_whole && requests.ask(AreEqual{again.name, ours.name}).equal ? Agreement{agrees}
                                                                         : judge->judge(again);
}

bool Examination::is_unchanged(const Kept& other) {
  return !other.name.empty() && requests.ask(AreEqual{other.name, ours.name, true}).equal;
}

void Examination::restore() {
  if (std::exchange(needs_restoring_, false)) requests.ask(Restore{});
}

void Examination::add(const Code& code, std::string text) {
  verdict.findings.push_back(finding(code, std::move(text)));
}

Prepare& Examination::retime(const std::string& reason) {
  return verdict.retiming.emplace(*request, reason).request;
}

std::int64_t Examination::next_salt() {
  return derive_seed(request->salt, std::to_string(salts_++));
}

std::string inputs_text(const Places& places) {
  return fmt::format("input{} {}", places.size() == 1 ? "" : "s", fmt::join(places, ", "));
}

}  // namespace ksweep
