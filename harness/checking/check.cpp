#include "harness/checking/check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "harness/checking/judge.h"
#include "harness/checking/rounding.h"
#include "harness/core/checksum.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;
using namespace std::chrono_literals;
using enum Agreement::Result;

/// Enough to meet a fault of one call in ten, 999 times in 1,000.
constexpr std::int64_t most_repeats = 66;
constexpr std::int64_t least_repeats = 10;
/// So many sets of new values in a row must each take twice as long as repeated ones.
constexpr int slow_trials = 4;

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

std::string inputs_text(const Places& places) {
  return fmt::format("input{} {}", places.size() == 1 ? "" : "s", fmt::join(places, ", "));
}

/// The steps of a check. Each may add to the verdict, and none follows one that settles it.
class Check {
 public:
  Check(const Prepare& request, const Prepared& prepared, const Exchange& exchange,
        const CheckOptions& options)
      : request_(&request),
        checks_(prepared.checks),
        options_(options),
        requests_(exchange, options.limit) {}

  Verdict run() {
    try {
      if (options_.finds_rounding) {
        verdict_.rounding = find_rounding(requests_, {}, options_.switches);
        requests_.begin_step();
      }
      judge_original_values();
      find_overwritten_inputs();
      for (const auto step :
           {&Check::judge_new_values, &Check::judge_poisoned_call, &Check::judge_repeats,
            &Check::judge_timed_calls, &Check::judge_extremes}) {
        if (agreement_.result != agrees || verdict_.retiming) break;
        requests_.begin_step();
        (this->*step)();
      }

      restore();
    } catch (const RequestFailed& failed) {
      give_up(failed.failure);
    }
    verdict_.checked = agreement_.result == agrees || agreement_.result == differs;
    verdict_.passed = agreement_.result != differs;
    if (!verdict_.passed && !has_own_error_ && !checks_.own_check)
      verdict_.error = agreement_.relative_error;
    if (!verdict_.checked) verdict_.findings.push_back(why_unchecked());
    if (!verdict_.passed) verdict_.detail = agreement_.detail;
    if (!verdict_.passed && judge_ && judge_->lacked_time())
      verdict_.findings.push_back(
          finding("check timeout", "its recheck needs a longer --check-timeout"));
    verdict_.lacked_memory = verdict_.lacked_memory || (judge_ && judge_->lacked_memory());
    if (verdict_.rounding.empty() && judge_) verdict_.rounding = judge_->rounding();
    return verdict_;
  }

 private:
  /// A reference that is too large or too slow says nothing against the case.
  void give_up(const Failure& failure) {
    if (agreement_.result == differs) return;
    if (is_fault(failure.outcome)) throw RequestFailed{failure};
    verdict_.lacked_memory = failure.outcome == Outcome::oom;
    agreement_ = {undecidable, failure.evidence};
    stopped_by_ = failure.outcome;
  }

  [[nodiscard]] Finding why_unchecked() const {
    const std::string& detail = agreement_.detail;
    if (!checks_.reference && !checks_.own_check && agreement_.result == nothing)
      return finding("no check", "it has no reference");
    if (stopped_by_ == Outcome::oom) return finding("check oom", "check: oom: " + detail);
    if (stopped_by_ == Outcome::timeout)
      return finding("check timeout", "check: timeout: pass a longer --check-timeout\n" + detail);
    return finding("undecidable",
                   agreement_.result == nothing ? "its check compared nothing" : detail);
  }

  void judge_original_values() {
    const bool judged = checks_.reference || checks_.own_check;
    if (judged || checks_.scores_output) {
      inputs_ = requests_.ask(Draw{original_values}).inputs;
      judge_.emplace(requests_, *request_, checks_, inputs_, options_.switches);
      ours_ = call(original_values, judged);
    }
    // Before the reference, which may end the worker. A wrong answer's figures are worth having,
    // but it may well break the code that finds them.
    std::optional<RequestFailed> unscored;
    try {
      if (checks_.scores) take_scores();
    } catch (const RequestFailed& failed) {
      if (failed.failure.fatal) throw;
      unscored = failed;
    }
    if (judged) agreement_ = judge_->judge(ours_);
    if (unscored && agreement_.result != differs) throw RequestFailed{*unscored};
    if (!has_own_error_ && !checks_.own_check &&
        (agreement_.result == agrees || agreement_.result == differs || agreement_.is_inexact))
      verdict_.error = agreement_.relative_error;
    if (!ours_.answer.lazy.empty() && !request_->reads_outputs && agreement_.result != differs)
      retime("it returns a " + ours_.answer.lazy + ", so reading that is in the time")
          .reads_outputs = true;
  }

  void take_scores() {
    const Scores scores = requests_.ask(Score{ours_.name});
    verdict_.metrics = scores.metrics;
    verdict_.error = scores.error.value_or(not_a_number);
    has_own_error_ = scores.error.has_value();
  }

  /// Each timed call saw what the last had written, which is harmless only in an output's buffer.
  void find_overwritten_inputs() {
    const Places& overwritten = ours_.answer.overwritten;
    if (overwritten.empty() || request_->renewal != Renewal::as_declared ||
        agreement_.result == differs)
      return;
    requests_.begin_step();
    const Values junk = draw({.name = "junk", .only = overwritten, .scale = -0.5, .shift = 1});
    try {
      if (junk.changed == overwritten && judge_->are_equal(call("junk"), ours_)) {
        buffers_ = overwritten;
        return;
      }
    } catch (const Raised&) {  // NOLINT(bugprone-empty-catch)
    }
    retime("it writes to " + inputs_text(overwritten) + ", so each call got copies").renewal =
        Renewal::copies;
  }

  void judge_new_values() {
    Values values;
    try {
      values = draw({.name = "new", .salt = next_salt()});
    } catch (const Raised&) {
      return stay_with_original("the scenario fails with another seed");
    }
    std::erase_if(values.changed, [this](std::int64_t place) { return contains(buffers_, place); });
    if (!values.alike) return stay_with_original("its inputs change shape with the seed");
    if (values.changed.empty())
      return stay_with_original(inputs_.empty() ? "it has no input tensors"
                                                : "its inputs do not change with the seed");

    // Cheap calls are timed at once. Others only if the call that is judged looks slow.
    const bool timed_first = 4 * options_.call_ns < share_ns() / 4;
    bool slow = timed_first && is_slow_on("new");
    const Trial trial = try_values("new");
    slow = slow || (!timed_first && static_cast<double>(trial.cost.count()) > 2 * options_.call_ns);
    if (!trial.exposes_replay)
      return stay_with_original("the expected answer does not depend on the inputs");
    if (trial.agreement.result == differs) return find_packed_inputs(values.changed, trial);
    if (judge_->are_equal(trial.ours, ours_)) return judge_unchanged_answer();
    agreement_.add("on new values,", trial.agreement);
    newer_ = trial.ours;
    if (slow && stays_slow({})) find_remembered_inputs(values.changed);
  }

  struct Trial {
    Kept ours;
    Agreement agreement;
    bool exposes_replay = false;  ///< The answer to the original values is not right for these.
    Nanos cost{};                 ///< Of the call.
  };

  Trial try_values(const std::string& values) {
    Trial trial;
    const Nanos before = requests_.spent();
    try {
      trial.ours = call(values, values != saturating_values);
      trial.cost = requests_.spent() - before;
    } catch (const Raised& failed) {
      const bool exposes_replay = !checks_.own_check &&
                                  failed.failure.outcome != Outcome::skipped &&
                                  judge_->admits(values);
      return {.agreement = {differs, "it raises " + first_line(failed.failure.evidence, 200)},
              .exposes_replay = exposes_replay};
    }
    try {
      trial.agreement = judge_->judge(trial.ours);

      // An own check is not asked whether it can tell, once a changed answer has passed it.
      trial.exposes_replay = (checks_.own_check && trial.agreement.result != differs &&
                              !judge_->are_equal(trial.ours, ours_)) ||
                             !judge_->holds_for(ours_, values);
    } catch (const Raised&) {  // NOLINT(bugprone-empty-catch)
    }
    return trial;
  }

  /// New values moved the expected answer too little to tell, as they do a mean of many terms.
  void judge_unchanged_answer() {
    for (const double scale : {8.0, 0.125}) {
      requests_.begin_step();
      draw({.name = saturating_values, .scale = scale, .keeps_structure = true});
      if (checks_.own_check || !judge_->admits(saturating_values)) continue;
      const Trial trial = try_values(saturating_values);
      if (trial.ours.name.empty() || !judge_->are_equal(trial.ours, ours_)) return;
      if (trial.agreement.result == differs)
        return agreement_.add(
            fmt::format("its answer does not follow its inputs: with those times {},", scale),
            trial.agreement);
    }
    stay_with_original("the expected answer hardly depends on the inputs");
  }

  /// The answer is wrong with every input new. That is no fault if it follows some of them.
  void find_packed_inputs(const Places& changed, const Trial& all) {
    const Agreement before = std::exchange(
        agreement_,
        {differs, "on new values, " + all.agreement.detail, all.agreement.relative_error});
    if (!all.ours.name.empty() && judge_->are_equal(all.ours, ours_))
      agreement_.detail = "its answer does not follow its inputs: " + agreement_.detail;
    else if (changed.size() > 1 && options_.strict)
      agreement_.detail += "; strict allows no input to be packed beforehand";
    if (changed.size() < 2 || checks_.is_own_reference || options_.strict) return;
    Places followed;
    Places packed;
    bool follows_any = false;
    for (const std::int64_t place : changed) {
      requests_.begin_step();
      draw({.name = "one new", .salt = next_salt(), .only = {place}});
      const Trial one = try_values("one new");
      const bool right = one.agreement.result != differs && one.agreement.result != nothing;
      (right ? followed : packed).push_back(place);
      follows_any =
          follows_any || (right && one.exposes_replay && !judge_->are_equal(one.ours, ours_));
    }
    if (!follows_any || packed.empty()) return;
    draw({.name = "new", .salt = next_salt(), .only = followed});
    const Trial rest = try_values("new");
    if (rest.agreement.result == differs) return;
    agreement_ = before;
    newer_ = rest.ours;
    poisons_ = true;
    verdict_.findings.push_back(finding(
        "packed inputs", fmt::format("it does not follow new values of {}, as if packed beforehand",
                                     inputs_text(packed))));
    if (stays_slow(followed)) find_remembered_inputs(followed);
  }

  /// It is slow with these inputs new. That is no fault if some of them make no difference.
  void find_remembered_inputs(const Places& changed) {
    for (const std::int64_t place : changed.size() > 1 ? changed : Places{}) {
      if (stays_slow({place})) continue;
      draw({.name = "one new", .salt = next_salt(), .only = {place}});
      if (const Trial one = try_values("one new");
          !one.exposes_replay || one.agreement.result == differs)
        continue;
      verdict_.findings.push_back(finding(
          "packed inputs", "it is slower on new values of some inputs, as if it packs them once"));
      return;
    }
    retime("it is faster on repeated values, so each call got new ones").renewal =
        Renewal::new_values;
  }

  bool is_slow_on(const std::string& values) {
    if (request_->renewal == Renewal::new_values) return false;
    try {
      const CallTimes times = requests_.ask(TimeValues{values});
      // A single call reads some microseconds more than one of many.
      return times.new_ns > (2 * std::max(times.repeated_ns, options_.call_ns)) + 3e3;
    } catch (const Raised&) {
      return false;
    }
  }

  bool stays_slow(const Places& only) {
    for (int trial = 0; trial < slow_trials; ++trial) {
      requests_.begin_step();
      if (request_->renewal == Renewal::new_values ||
          !draw({.name = "timing", .salt = next_salt(), .only = only}).alike ||
          !is_slow_on("timing"))
        return false;
    }
    return true;
  }

  void stay_with_original(const std::string& reason) {
    verdict_.findings.push_back(
        finding("one input set", "checked on one set of values, since " + reason));
    poisons_ = true;
  }

  /// Without new values, output that is never written could still hold a right answer.
  void judge_poisoned_call() {
    if (!poisons_ || checks_.is_own_reference) return;
    restore();
    requests_.ask(Poison{});
    needs_restoring_ = true;
    const Kept poisoned = call(original_values, true, "poisoned");
    // An output may be a tensor that the workload merely holds, and its own reference with it.
    if (const Agreement found = judge_->judge(poisoned);
        found.result == differs && !judge_->passes_as_timed(poisoned))
      agreement_.add("it does not write all of its output:", found);
    restore();
  }

  /// In turn on both sets of values, so that a call which writes nothing shows too.
  void judge_repeats() {
    if (least_repeats * options_.call_ns > share_ns()) return;
    std::vector<Kept> answers{ours_};
    if (newer_) answers.push_back(*newer_);
    const Names unequal = requests_.ask(Repeat{map_each(answers, &Kept::name), most_repeats,
                                               least_repeats, Nanos{std::llround(share_ns())}});
    for (Kept& answer : answers) {
      answer.name += " again";
      if (!contains(unequal.names, answer.name)) continue;
      if (const Agreement found = judge_->judge(answer); found.result == differs)
        agreement_.add("in one of its repeated calls,", found);
    }
  }

  void judge_timed_calls() {
    while (request_->kept_calls > 0 && agreement_.result == agrees) {
      requests_.begin_step();
      judge_->forget("timed");
      try {
        const Kept timed{"timed", "timed", requests_.ask(TakeTimed{"timed"})};
        // As with any new values, a reference or a check may be unable to follow them.
        if (const Agreement found = judge_->judge(timed); found.result == differs && newer_)
          agreement_.add("in a timed call,", found);
      } catch (const Raised&) {
        return;
      }
    }
  }

  void judge_extremes() {
    if (!options_.strict || checks_.own_check) return;
    Places floating;
    double most_elements = 0;
    for (std::int64_t place = 0; place < std::ssize(inputs_); ++place) {
      if (tolerance::epsilon(inputs_[place].dtype) > 0 && !contains(buffers_, place))
        floating.push_back(place);
      most_elements = std::max(most_elements, element_count(inputs_[place].sizes));
    }
    if (floating.empty()) return;
    // Spikes that together outweigh all the other elements, if float16 can hold them.
    const double spike = std::clamp(most_elements / 2, 1e3,
                                    contains(inputs_, "float16", &Description::dtype) ? 3e4 : 1e9);
    std::vector<std::pair<std::string, Draw>> extremes{
        {"its inputs negated", {extreme_values, 0, floating, -1}},
        {"its inputs times 100", {saturating_values, 0, floating, 100}},
        {"its inputs times 0.01", {saturating_values, 0, floating, 0.01}}};
    for (const std::int64_t place : floating) {
      extremes.push_back(
          {fmt::format("spikes in input {}", place),
           {.name = saturating_values, .only = {place}, .spikes = 8, .spike = spike}});
      extremes.push_back({fmt::format("input {} times 3, plus 1", place),
                          {.name = extreme_values, .only = {place}, .scale = 3, .shift = 1}});
    }

    for (auto& [what, request] : extremes) {
      requests_.begin_step();
      request.keeps_structure = true;
      if (draw(request).changed.empty() || !judge_->admits(request.name)) continue;
      // An operator takes no shortcut that it would not take in float64, but it may overflow.
      const Trial trial = try_values(request.name);
      if (trial.exposes_replay && trial.agreement.result == differs &&
          (!checks_.is_own_reference || std::isinf(trial.agreement.relative_error)))
        return agreement_.add("with " + what + ",", trial.agreement);
    }
  }

  Values draw(const Draw& request) {
    judge_->forget(request.name);
    needs_restoring_ = true;
    return requests_.ask(request);
  }

  Kept call(const std::string& values, bool gradients = true, std::string name = {}) {
    if (name.empty()) name = "ours " + values;
    // An operator may leave part of an auxiliary output unset, as its reference then does.
    Run request{.name = name, .values = values, .fills_memory = !checks_.is_own_reference};
    if (gradients && differentiates(*request_) && !checks_.own_check)
      request.gradient_seed =
          derive_seed(request_->seed, values == original_values ? "check" : values) / 2;
    return {name, values, requests_.ask(request)};
  }

  /// A tensor may outlive the case, as one of a module's does.
  void restore() {
    if (std::exchange(needs_restoring_, false)) requests_.ask(Restore{});
  }

  Prepare& retime(const std::string& reason) {
    return verdict_.retiming.emplace(*request_, reason).request;
  }
  std::int64_t next_salt() { return derive_seed(request_->salt, std::to_string(salts_++)); }
  [[nodiscard]] double share_ns() const {
    return static_cast<double>(std::max<Nanos>(options_.budget / 10, 1ms).count());
  }

  const Prepare* request_;
  Checks checks_;
  CheckOptions options_;
  Requests requests_;
  tolerance::Descriptions inputs_;
  std::optional<Judge> judge_;
  Kept ours_;                  ///< The answer to the original values,
  std::optional<Kept> newer_;  ///< and a right one to others.
  Places buffers_;             ///< Inputs that only receive outputs.
  int salts_ = 0;
  bool has_own_error_ = false;
  bool poisons_ = false;
  bool needs_restoring_ = false;
  Agreement agreement_;
  Outcome stopped_by_ = Outcome::ok;  ///< That of a step which could not finish.
  Verdict verdict_;
};

}  // namespace

std::variant<Verdict, Failure> check_case(const Prepare& request, const Prepared& prepared,
                                          const Exchange& exchange, const CheckOptions& options) {
  if (const std::string reason = request.call ? why_uncheckable(*request.call) : "";
      !reason.empty())
    return Verdict{.findings = {finding("no check", reason)}};
  try {
    return Check{request, prepared, exchange, options}.run();
  } catch (const RequestFailed& failed) {
    return failed.failure;
  }
}

}  // namespace ksweep
