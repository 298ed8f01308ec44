#include "harness/recordings/call_list.h"

#include <fmt/ranges.h>

#include <set>

#include "harness/cases/jobs.h"
#include "harness/cases/scenario_rules.h"
#include "harness/core/console.h"
#include "harness/core/dtypes.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/arguments.h"
#include "harness/expression/descriptors.h"

namespace ksweep {
namespace {

constexpr std::size_t most_bytes = std::size_t{64} << 20U;
constexpr std::int64_t most_calls = 1'000'000'000'000'000;

/// "8x64 64x32", for tables.
std::string shapes_of(const ListedCall& call) try {
  std::vector<std::string> shapes;
  for (const TensorSpec& tensor : tensors_in(evaluate_descriptors(call.args))) {
    shapes.push_back(tensor.sizes.empty() ? "()" : fmt::format("{}", fmt::join(tensor.sizes, "x")));
  }
  return first_line(shapes.empty() ? call.args : join(shapes, " "), 60);
} catch (const InputError&) {
  return "";
}

/// Any of mm, aten::mm, aten.mm.default and add.Tensor.
bool is_named(const std::string& op, std::string name) {
  for (const std::string_view prefix : {"torch.ops.", "aten::", "aten."}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  const std::string own = op.starts_with("aten::") ? op.substr(6) : op;
  return name == own || name == own + ".default" || name == own.substr(0, own.find('.'));
}

std::vector<ListedCall> pick(std::vector<ListedCall> calls, const AxisText& wanted) {
  const std::vector<std::string> names = split(wanted.text(), ',');
  std::set<std::string> known;
  for (const ListedCall& call : calls) known.insert(call.op.substr(0, call.op.find('.')));
  for (const std::string& name : names) {
    if (std::ranges::any_of(calls, [&](const auto& call) { return is_named(call.op, name); }))
      continue;
    throw InputError(wanted.origin +
                     unknown_name("operator of this file", name, map_each(known, base_name)));
  }
  std::erase_if(calls, [&](const ListedCall& call) {
    return std::ranges::none_of(names, [&](const auto& name) { return is_named(call.op, name); });
  });
  return calls;
}

ListedCall with_descriptors(RecordedCall& recorded) try {
  for_each_tensor(recorded.call.arguments, [](TensorSpec& tensor) {
    if (tensor.fill == "randn" && (is_integer(tensor.dtype) || tensor.dtype == "bool"))
      tensor.fill = "rand";
  });
  const std::string dtype = main_dtype(recorded.call.arguments);
  return {recorded.call.name, to_descriptors(recorded.call.arguments, dtype), dtype, recorded.pass,
          recorded.calls};
} catch (const InputError& error) {
  return unreplayable(recorded.call.name, error.what(), recorded.calls);
}

void add_column(Draws& draws, const std::vector<ListedCall>& calls, const char* name,
                const auto& value_of) {
  draws.columns.emplace_back(name);
  draws.rows.resize(calls.size());
  for (std::size_t i = 0; i < calls.size(); ++i)
    draws.rows[i].emplace_back(std::invoke(value_of, calls[i]));
}

/// `module` is the class of the module that made the call, and `within` has those around that.
void add_origins(Draws& draws, const std::vector<ListedCall>& calls) {
  const auto has = [&](std::string ListedCall::* text) {
    return std::ranges::any_of(calls,
                               [&](const ListedCall& call) { return !(call.*text).empty(); });
  };
  if (has(&ListedCall::phase)) add_column(draws, calls, "phase", &ListedCall::phase);
  if (!has(&ListedCall::modules)) return;
  add_column(draws, calls, "module", [](const ListedCall& call) {
    return call.modules.substr(call.modules.rfind('/') + 1);
  });
  add_column(draws, calls, "within", [](const ListedCall& call) {
    return contains(call.modules, '/') ? call.modules.substr(0, call.modules.rfind('/')) : "";
  });
}

}  // namespace

ListedCall to_listed(RecordedCall recorded) {
  ListedCall listed = with_descriptors(recorded);
  listed.phase = recorded.phase;
  listed.modules = join(recorded.modules, "/");
  return listed;
}

ListedCall unreplayable(const std::string& op, const std::string& reason, std::int64_t calls) {
  return {.op = op, .args = std::string{skip_mark} + first_line(reason, 300), .calls = calls};
}

void CallList::add(const ListedCall& call) {
  const auto [place, is_new] = places_.try_emplace(
      join({call.op, call.args, call.dtype, call.pass, call.phase, call.modules}, "\n"),
      calls_.size());
  if (is_new) {
    calls_.emplace_back(call).calls = 0;
    bytes_ += place->first.size();
  }
  if (calls_.size() > max_axis_values || bytes_ > most_bytes) {
    throw InputError("the distinct calls pass the limit of {}, or {} of text; record fewer steps",
                     with_commas(max_axis_values), format_bytes(most_bytes));
  }
  if (!is_new) calls_[place->second].kernel_ns += call.kernel_ns;
  std::int64_t& count = calls_[place->second].calls;
  if (call.calls > most_calls - count)
    throw InputError("{} has more calls than the limit of {}", call.op, with_commas(most_calls));
  count += call.calls;
}

ScenarioInfo describe_recording(const Definition& definition) {
  Axis dtype{.name = "dtype",
             .kind = Axis::Kind::choice,
             .optional = true,
             .help = "recasts the floating-point tensors; as recorded if not given"};
  std::ranges::copy_if(dtype_names, std::back_inserter(dtype.choices), is_floating);
  const Axis op{.name = "op", .optional = true, .help = "picks operators; all if not given"};
  return complete_scenario({.name = std::filesystem::path{definition.what}.filename(),
                            .summary = "recorded operator calls",
                            .axes = {op, dtype}});
}

Draws to_cases(const CallList& list, std::vector<AxisText>& axes) {
  std::vector<ListedCall> calls = list.calls();
  if (const auto wanted = std::ranges::find(axes, "op", &AxisText::name); wanted != axes.end()) {
    calls = pick(std::move(calls), *wanted);
    axes.erase(wanted);
    if (calls.size() < list.calls().size()) {
      tell(fmt::format("op picks {} of the file's {}, and the totals count only those calls",
                       with_commas(calls.size()), counted(list.calls().size(), "distinct call")));
    }
  }
  Draws draws{.axis = "case", .weighted = true};
  add_column(draws, calls, "op", &ListedCall::op);
  add_column(draws, calls, "shapes", shapes_of);
  add_column(draws, calls, "args", &ListedCall::args);
  add_column(draws, calls, "pass", &ListedCall::pass);
  if (!contains(axes, "dtype", &AxisText::name))
    add_column(draws, calls, "dtype", &ListedCall::dtype);
  add_origins(draws, calls);
  if (list.kernel_ns > 0)
    add_column(draws, calls, "kernel_share",
               [&](const ListedCall& call) { return call.kernel_ns / list.kernel_ns; });
  add_column(draws, calls, calls_column, &ListedCall::calls);
  return draws;
}

}  // namespace ksweep
