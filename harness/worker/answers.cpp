#include "harness/worker/answers.h"

#include <ATen/Context.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <set>

#include "harness/core/ranges.h"
#include "harness/worker/case_inputs.h"
#include "harness/worker/deviation.h"
#include "harness/worker/indices.h"
#include "harness/worker/tensors.h"
#include "harness/worker/values.h"
#include "profiling/aten/tracer.h"

namespace ksweep {
namespace {

Tensors detached(const Tensors& tensors) { return map_each(tensors, &at::Tensor::detach); }

class MeasuringTrial final : public Trial {
 public:
  /// `own_values` gave the answer, and `values` are shown to the check.
  MeasuringTrial(const KeptAnswer& answer, Tensors own_values, const Tensors& values,
                 const protocol::RunCheck& request, const Answers::Subject& subject)
      : answer_(&answer),
        request_(&request),
        own_values_(std::move(own_values)),
        inputs_(copy_of(values)),
        outputs_(snapshot(detached(answer.outputs))),
        random_(subject.seed, "check", at::device(subject.device).dtype(at::kDouble)),
        differentiates_(subject.pass != "fwd" && request.gradients) {}

  [[nodiscard]] const Tensors& inputs() const override { return inputs_; }
  [[nodiscard]] const Tensors& outputs() const override { return outputs_; }
  [[nodiscard]] bool differentiates() const override { return differentiates_; }
  at::Tensor normal(at::IntArrayRef shape) override { return random_.normal(shape); }

  Tensors gradients(const Tensors& output_gradients) override {
    result.saw_gradients = true;
    load(answer_->inputs, own_values_);  // Its graph reads them, and a later call had others.
    Tensors given;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (is_inexact(outputs_[i]))
        given.push_back(i < output_gradients.size() ? output_gradients[i] : at::Tensor{});
    }
    const Gradients found =
        differentiate(answer_->outputs, answer_->inputs, given, /*retain_graph=*/true);
    result.parameters = std::ssize(found.parameters);
    return found.of_inputs;
  }

  void expect_close(std::string_view what, const at::Tensor& actual, const at::Tensor& expected,
                    const Tolerance& tolerance) override {
    protocol::Allowance allowance = request_->allowance;
    allowance.magnitude = tolerance.magnitude;
    result.expectations.push_back({std::string{what}, description(actual), description(expected),
                                   stated(tolerance),
                                   deviation(actual, expected, allowance, request_->underflow)});
  }

  protocol::OwnCheck result;

 private:
  const KeptAnswer* answer_;
  const protocol::RunCheck* request_;
  Tensors own_values_;
  Tensors inputs_;
  Tensors outputs_;
  SeededInputs random_;
  bool differentiates_;
};

Tensors reference_inputs(const Tensors& values, const protocol::RunReference& request) {
  std::int64_t seed = request.seed;
  Tensors copies = map_each(values, [&](const at::Tensor& original) {
    const bool widens = request.widen || (request.nudge != 0 && original.element_size() == 1);
    const at::Tensor copy = widens ? widened_copy(original) : original.detach().clone();
    if (request.nudge != 0 && is_inexact(copy) && is_plain(copy)) {
      const at::Tensor normal = normal_like(copy, at::kDouble, seed++);
      copy.mul_(normal.add(normal.sign(), 0.5).mul_(request.nudge).add_(1));
    }
    return request.rearrange ? rearranged(copy) : copy;
  });
  return tied(std::move(copies), values);
}

}  // namespace

protocol::Values Answers::operator()(const protocol::Draw& request) {
  if (original_.empty()) {
    values_[request.name] = draw_originals();
    original_ = request.name;
  }
  const Tensors originals = values_.at(original_);
  const Tensors drawn = request.salt == 0 ? originals : case_.draw(request.salt);
  const bool alike = are_alike(drawn, originals);
  const Tensors& values = values_[request.name] =
      as_loaded(inputs_, vary(alike ? unshared(drawn) : originals, originals, request));
  return {map_each(values, description), alike, changed_places(values, originals)};
}

Tensors Answers::draw_originals() {
  source_ = case_.prepare();
  if (case_.timed.fresh) {
    const Tensors originals = copy_of(case_.draw(0));
    inputs_ = copy_of(originals);
    return originals;
  }
  inputs_ = case_.timed.inputs;
  return unshared(are_alike(source_.inputs, inputs_) ? source_.inputs : inputs_);
}

/// A scenario may give every call the same tensor, such as a static one.
Tensors Answers::unshared(Tensors drawn) const {
  for (at::Tensor& tensor : drawn) {
    const auto is_shared = [&tensor](const at::Tensor& timed) {
      return is_plain(tensor) && is_plain(timed) && tensor.is_alias_of(timed);
    };
    if (std::ranges::any_of(inputs_, is_shared)) tensor = copy_of({tensor})[0];
  }
  return drawn;
}

/// Does all that comes before a timed call, and gives it those values.
Tensors Answers::stage(const std::string& values, const protocol::Places& always) {
  if (case_.timed.reset) case_.timed.reset();
  if (case_.timed.fresh) case_.timed.fresh.discard({});  // For whatever else it does.
  wait_for(case_.device);
  const Tensors inputs = load(inputs_, values_.at(values), always);
  return case_.pass == "fwd" ? inputs : as_leaves(inputs);
}

KeptAnswer Answers::answer_to(const std::string& values) {
  const Tensors inputs = stage(values);
  return {values, snapshot(call(case_.timed.run, inputs, case_.timed.in_place, case_.device)),
          inputs};
}

protocol::Answer Answers::operator()(const protocol::Run& request) {
  kept_.erase(request.name);
  std::optional<FilledMemory> filled;
  if (request.fills_memory) filled.emplace(first_parts_);
  KeptAnswer& answer = kept_[request.name] = answer_to(request.values);
  if (request.gradient_seed)
    answer.gradients =
        differentiate(answer.outputs, answer.inputs,
                      random_gradients(inexact_of(answer.outputs), *request.gradient_seed));
  filled.reset();
  if (first_parts_.empty()) first_parts_ = answer.parts();
  protocol::Answer reply = answer.summary();
  if (request.values == original_ && !case_.timed.fresh)
    reply.overwritten = changed_places(answer.inputs, values_.at(original_));
  return reply;
}

protocol::Answer Answers::operator()(const protocol::RunReference& request) {
  using enum protocol::RunReference::Source;
  kept_.erase(request.name);
  const Workload source =
      request.source == anew ? case_.prepare() : (request.source == timed ? case_.timed : source_);
  if (request.source == anew) at::manual_seed(request.seed);
  if (source.reset) source.reset();
  Tensors inputs = reference_inputs(values_.at(request.values), request);
  if (case_.pass != "fwd") inputs = as_leaves(inputs);
  const Function reference = autocasting(source.reference, request.autocast, case_.device);
  KeptAnswer& answer = kept_[request.name] = {
      request.values, snapshot(call(reference, inputs, case_.timed.in_place, case_.device))};

  const Gradients like = request.like.empty() ? Gradients{} : kept_.at(request.like).gradients;
  const auto same_sizes = [](const at::Tensor& one, const at::Tensor& other) {
    return one.sizes() == other.sizes();
  };
  protocol::Places unpaired;
  if (!like.of_outputs.empty() &&
      std::ranges::equal(inexact_of(answer.outputs), like.of_outputs, same_sizes)) {
    answer.gradients = differentiate(answer.outputs, inputs, like.of_outputs);
    unpaired = pair_parameters(answer.gradients, like);
  }
  protocol::Answer reply = answer.summary();
  reply.unpaired = unpaired;
  return reply;
}

protocol::Names Answers::operator()(const protocol::ListOperators& request) {
  const profiling::Trace trace = profiling::trace_operators([&] {
    if (request.reference) {
      (*this)(*request.reference);
      return;
    }
    const Workload& timed = case_.timed;
    if (timed.reset) timed.reset();
    call(timed.run, timed.fresh ? timed.fresh({}) : copy_of(timed.inputs), timed.in_place,
         case_.device);
  });
  std::set<std::string> names;
  for (const profiling::Trace::Event& event : trace.events) names.insert(event.name);
  return {{names.begin(), names.end()}};
}

protocol::OwnCheck Answers::operator()(const protocol::RunCheck& request) {
  const KeptAnswer& answer = kept_.at(request.name);
  MeasuringTrial trial{answer, values_.at(answer.values), values_.at(request.values), request,
                       case_};
  (request.of_timed ? case_.timed : source_).check(trial);
  return trial.result;
}

double Answers::time_call(const std::string& values, const protocol::Places& always) {
  const Tensors inputs = stage(values, always);
  wait_for(case_.device);
  const Clock::time_point start = Clock::now();
  const Tensors outputs = call(case_.timed.run, inputs, case_.timed.in_place, case_.device);
  const double forward_ns = nanoseconds_since(start);
  if (case_.pass == "fwd") return forward_ns;
  const Tensors seeds = random_gradients(inexact_of(outputs), 0);
  const Clock::time_point backward = Clock::now();
  differentiate(outputs, inputs, seeds);
  return nanoseconds_since(backward) + (case_.pass == "bwd" ? 0 : forward_ns);
}

protocol::CallTimes Answers::operator()(const protocol::TimeValues& request) {
  // Each call follows the same copies, so that the caches are in the same state for each.
  const protocol::Places copied = changed_places(values_.at(request.values), values_.at(original_));
  time_call(original_, copied);
  const double before = time_call(original_, copied);
  const double changed = time_call(request.values, copied);
  return {changed, std::min(before, time_call(request.values, copied))};
}

protocol::Names Answers::operator()(const protocol::Repeat& request) {
  const Clock::time_point end = Clock::now() + request.limit;
  std::map<std::string, double> farthest;
  for (std::int64_t call = 0; call < request.calls; ++call) {
    // Not every other call, or a fault of every tenth would always meet the same values.
    const std::string& name = request.names.at(call / 3 % request.names.size());
    const KeptAnswer& first = kept_.at(name);
    KeptAnswer answer = answer_to(first.values);
    if (!first.gradients.of_outputs.empty())
      answer.gradients = differentiate(answer.outputs, answer.inputs, first.gradients.of_outputs);
    if (const double distance = first.distance(answer);
        distance > 0 && distance > farthest[name + " again"]) {
      farthest[name + " again"] = distance;
      kept_[name + " again"] = std::move(answer);
    }
    if (call >= request.least_calls && Clock::now() > end) break;
  }
  return {keys_of(farthest)};
}

protocol::Answer Answers::operator()(const protocol::TakeTimed& request) {
  if (case_.timed_calls.empty()) throw Skip{"no timed call is left"};
  const TimedCall call = std::move(case_.timed_calls.back());
  case_.timed_calls.pop_back();
  values_[request.name] = call.values;
  KeptAnswer& answer = kept_[request.name] = {request.name, call.outputs.value(), call.inputs};
  if (call.backward) {
    std::size_t next = 0;
    const auto seed_of = [&](const at::Tensor& output) {
      return output.requires_grad() ? call.backward->seeds.at(next++) : at::zeros_like(output);
    };
    answer.gradients =
        gather(map_each(inexact_of(answer.outputs), seed_of), call.inputs, *call.backward);
  }
  return answer.summary();
}

protocol::Done Answers::operator()(const protocol::Poison& /*request*/) {
  for (const at::Tensor& returned :
       call(case_.timed.run, stage(original_), case_.timed.in_place, case_.device)) {
    if (!is_plain(returned) || returned.scalar_type() == at::kBool ||
        contains(returned.strides(), 0))
      continue;
    const at::Tensor output = returned.variable_data();
    poisoned_.emplace_back(output, output.clone());
    const at::Tensor wide = widened_copy(output);
    output.copy_(wide.neg().where(wide.isfinite(), wide));
  }
  return {};
}

protocol::Done Answers::operator()(const protocol::Restore& /*request*/) {
  for (; !poisoned_.empty(); poisoned_.pop_back())
    poisoned_.back().first.copy_(poisoned_.back().second);
  load(inputs_, values_.at(original_));
  return {};
}

protocol::Deviations Answers::operator()(const protocol::Compare& request) {
  KeptAnswer& wanted = kept_.at(request.expected);
  const Tensors actual = kept_.at(request.actual).parts();
  const Tensors expected = wanted.parts();
  protocol::Deviations reply{std::vector<protocol::Deviation>(request.allowances.size())};
  for (std::size_t i = 0; i < request.allowances.size(); ++i) {
    if (!actual.at(i).defined() || !expected.at(i).defined()) continue;
    protocol::Allowance allowance = request.allowances[i];
    const auto selected =
        allowance.selected > 0
            ? selected_values(actual[i], expected[i], values_.at(wanted.values), wanted.outputs)
            : std::nullopt;
    if (selected) allowance.relative = allowance.selected;
    reply.deviations[i] =
        selected ? deviation(selected->first, selected->second, allowance, {})
                 : deviation(actual[i], expected[i], allowance, request.underflow, wanted.slack[i]);
    reply.deviations[i].selected = selected.has_value();
  }
  return reply;
}

protocol::Signs Answers::operator()(const protocol::AlignSigns& request) {
  const KeptAnswer& actual = kept_.at(request.actual);
  KeptAnswer aligned{actual.values};
  protocol::Signs signs;
  for (std::size_t i = 0; i < actual.outputs.size(); ++i)
    aligned.outputs.push_back(align_signs(
        actual.outputs[i], kept_.at(request.expected).outputs.at(i), request.within, signs));
  kept_[request.name] = aligned;
  return signs;
}

protocol::Done Answers::operator()(const protocol::AddSlack& request) {
  const Tensors moved = kept_.at(request.moved).parts();
  const Tensors expected = kept_.at(request.expected).parts();
  for (std::size_t i = 0; i < std::min(moved.size(), expected.size()); ++i) {
    if (!moved[i].defined() || !expected[i].defined() || moved[i].sizes() != expected[i].sizes())
      continue;
    const at::Tensor change = distances(dense(moved[i].detach()), dense(expected[i].detach()), {})
                                  .nan_to_num_(0, request.infinite ? INFINITY : 0);
    at::Tensor& slack = kept_.at(request.expected).slack[i];
    slack = slack.defined() ? slack.maximum(change) : change;
  }
  return {};
}

protocol::Scores Answers::operator()(const protocol::Score& request) {
  const Tensors outputs = detached(kept_.at(request.name).outputs);
  protocol::Scores scores;
  if (source_.error) scores.error = source_.error(outputs);
  if (case_.timed.metrics) scores.metrics = case_.timed.metrics(outputs);
  return scores;
}

}  // namespace ksweep
