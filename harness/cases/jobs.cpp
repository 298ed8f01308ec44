#include "harness/cases/jobs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "harness/core/checksum.h"
#include "harness/core/dtypes.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/expression/arguments.h"
#include "harness/expression/descriptors.h"
#include "harness/expression/layout.h"

namespace ksweep {
namespace {

/// Seeds each tensor by its place and its sizes, and by nothing else of the case.
auto seeder(std::int64_t seed) {
  return [seed, count = 0](TensorSpec& tensor) mutable {
    tensor.seed = derive_seed(seed, fmt::format("tensor {} {}", count++, tensor.sizes));
  };
}

std::string operator_name(std::string name, const Case& parameters) {
  for (const auto& [axis, value] : parameters)
    name = replace_all(name, fmt::format("{{{}}}", axis), to_text(value));
  return name;
}

/// A file may come from anyone. Outside ATen an operator can do anything, and so can these few.
void require_replayable(const std::string& name) {
  if (!name.starts_with("aten::")) throw InputError("only ATen's operators are replayed");
  const std::string base = base_name(name);
  if (name.rfind(':') != 5 || has_text(base, "file") ||
      contains(std::array{"save", "load", "_print"}, base))
    throw InputError("it reads or writes files");
}

/// Whether the timed code is PyTorch's alone. Under --env it may be a build that the user changed.
bool is_stock_operator(const protocol::Prepare& request, const Definition& definition) {
  return request.call && request.call->name.starts_with("aten::") &&
         !definition.adds_impl(text_of(request.point, "impl")) && definition.environments.empty();
}

protocol::Rotation rotation_of(const Case& point, const Definition& definition) {
  using enum protocol::Rotation;
  if (is_rotated(point)) return all;
  return definition.calls_operators() && find_value(point, "cache") == nullptr ? reused : none;
}

}  // namespace

JobMaker::JobMaker(const Plan& plan)
    : plan_(&plan), arguments_(parse_arguments(plan.definition.args)) {}

bool is_cold(const Case& point) { return text_of(point, "cache") == "cold"; }

bool is_rotated(const Case& point) { return text_of(point, "cache") == "rotated"; }

bool keeps_models_caches(const Plan& plan) {
  const auto calls = joined(to_texts(plan.grid.draws().column("args")), {plan.definition.args});
  return plan.definition.calls_operators() && !contains(plan.grid.expanded_names(), "cache") &&
         std::ranges::any_of(calls,
                             [](const std::string& args) { return has_text(args, "reuse_mib"); });
}

Job JobMaker::make(const Case& point) const {
  const autotune::Autotuning* const known = plan_->autotuning();
  if (known == nullptr || known->works.empty()) return make_work(point);
  Job job = make_work(without(point, {autotune::kernel_axis, autotune::candidate_axis}));
  job.point = point;
  job.request.steering = steering_for(*known, trial_of(*known, plan_->grid, point).value());
  return job;
}

Job JobMaker::make_work(const Case& point) const {
  Job job{
      .point = point,
      .request = {.point = plan_->grid.expand(point),
                  .seed = plan_->settings.seed,
                  .gradient_seed = derive_seed(plan_->settings.seed, "gradients") / 2,
                  .digest = !plan_->settings.compare.empty() || plan_->settings.replicates > 1}};
  for (const std::string& name : plan_->definition.impl_parameters) {
    const Value* const value = find_value(point, name);
    if (value != nullptr && !contains(plan_->grid.foreign_axes(point), name))
      job.request.impl_parameters.emplace_back(name, *value);
  }
  job.request.point = without(job.request.point, plan_->definition.impl_parameters);
  job.cold = is_cold(job.request.point);
  job.request.rotation = rotation_of(job.request.point, plan_->definition);
  if (const std::string dtype = text_of(job.request.point, "autocast");
      plan_->definition.autocasts && dtype != "off")
    job.request.autocast = dtype;
  // Each case is checked on new values of its own, to which no other can have left an answer.
  // Only a tuning's candidates share theirs, so that they can share the reference's answer too.
  Case own = without(point, {"env"});
  std::ranges::sort(own);
  if (const std::optional<Tuning>& tuning = plan_->settings.tuning) {
    const Case shape = without(own, tuning->over);
    job.request.shape = to_text(shape);
    if (!plan_->settings.strict) own = shape;
  }
  job.request.salt = derive_seed(plan_->settings.seed, "salt " + to_text(own)) / 2;
  job.request.kept_calls = plan_->settings.strict ? 3 : 0;
  if (plan_->settings.strict) job.request.renewal = protocol::Renewal::new_values;
  auto seed = seeder(plan_->settings.seed);
  for (const std::string& name : plan_->grid.draws().tensors)
    seed(job.request.tensors[name] = lay_out(from_parameters(name, job.request.point)));
  if (plan_->definition.kind() == Definition::Kind::recording) add_recorded_call(job);
  try {
    if (plan_->definition.kind() == Definition::Kind::operation) add_call(job);
  } catch (const InputError& error) {
    throw InputError("the arguments of {}: {}", to_text(point), error.what());
  }
  job.request.brief_check =
      is_stock_operator(job.request, plan_->definition) && !plan_->settings.strict;
  return job;
}

void JobMaker::add_call(Job& job) const {
  const Definition& definition = plan_->definition;
  Scope scope{.names = {{"fuzzed", {plan_->grid.draws().axis == "draw"}}},
              .functions = &tensor_functions()};
  for (const auto& [name, value] : job.request.point) scope.names[name] = {value};
  for (const auto& [name, tensor] : job.request.tensors) scope.names[name] = {tensor};
  job.request.tensors.clear();

  job.request.call = {.name = operator_name(definition.what, job.request.point),
                      .arguments = std::get<std::vector<Datum>>(evaluate(arguments_, scope).held)};
  for_each_tensor(job.request.call->arguments, seeder(plan_->settings.seed));
  for_each_tensor(job.request.call->arguments, [&](const TensorSpec& tensor) {
    if (!tensor.sparsity || !tensor.sparsity->coalesced) return;
    if (const double room = sparse_positions(tensor);
        static_cast<double>(tensor.sparsity->nnz) > room)
      job.skip_reason = fmt::format("nnz must be lower: the tensor has only {} positions", room);
  });
  if (const Value* const dtype = find_value(job.request.point, "dtype")) {
    scope.names.try_emplace("itemsize", Datum{item_bytes(to_text(*dtype))});
  }
  const auto count = [&](const std::string& text, const char* what) -> std::optional<double> {
    if (text.empty()) return std::nullopt;
    return as_real(evaluate(parse_expression(text), scope), what);
  };
  job.flops = count(definition.flops, "flops");
  job.bytes = count(definition.bytes, "bytes");
}

void JobMaker::add_recorded_call(Job& job) const {
  const auto text = [&job](const char* column) { return text_of(job.request.point, column); };
  const Definition& definition = plan_->definition;
  Call call{.name = text("op"), .is_recorded = true};
  try {
    require_replayable(call.name);
    if (text("args").starts_with(skip_mark))
      throw InputError(text("args").substr(skip_mark.size()));
    call.arguments = evaluate_descriptors(text("args"));
    if (const auto own = definition.impl_operators.find(text("impl"));
        own != definition.impl_operators.end() && own->second != base_name(call.name)) {
      job.lacks_function = true;
      throw InputError("the impl has no function {}", base_name(call.name));
    }
  } catch (const InputError& error) {
    job.skip_reason = error.what();
    return;
  }
  assign_dtype(call.arguments, text("dtype"), /*recast=*/false);
  call.is_recast = plan_->grid.find("dtype") != nullptr;
  for_each_tensor(call.arguments, seeder(plan_->settings.seed));
  job.request.call = std::move(call);
  job.skips_on_error = !definition.adds_impl(text("impl"));
  // They would only crowd a profiler's range.
  job.request.point =
      without(job.request.point, {"args", "op", "phase", "module", "within", "kernel_share"});
}

std::vector<Call> JobMaker::one_call_of_each() const {
  if (plan_->definition.kind() != Definition::Kind::operation) return {};
  std::map<std::string, Call> first_calls;
  for (const std::size_t index : plan_->grid.by_shape()) {
    const Job job = make(plan_->grid.at(index));
    first_calls.try_emplace(job.request.call->name, *job.request.call);
  }
  return map_each(first_calls, [](const auto& entry) { return entry.second; });
}

}  // namespace ksweep
