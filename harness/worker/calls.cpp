#include "harness/worker/calls.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <malloc.h>

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/worker/deviation.h"
#include "harness/worker/tensors.h"

namespace ksweep {

Tensors KeptAnswer::parts() const {
  return joined(joined(outputs, gradients.of_inputs), gradients.of_parameters);
}

protocol::Answer KeptAnswer::summary() const {
  protocol::Answer answer{.outputs = map_each(outputs, description),
                          .parameters = std::ssize(gradients.parameters)};
  const Tensors all = parts();
  for (std::size_t i = outputs.size(); i < all.size(); ++i)
    answer.gradients.push_back(all[i].defined() ? std::optional{description(all[i])}
                                                : std::nullopt);
  return answer;
}

double KeptAnswer::distance(const KeptAnswer& other) const {
  const Tensors own = parts();
  const Tensors others = other.parts();
  if (own.size() != others.size()) return INFINITY;
  double farthest = 0;
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (!own[i].defined() || !others[i].defined() || are_identical(others[i], own[i])) continue;
    if (own[i].sizes() != others[i].sizes()) return INFINITY;
    const protocol::Deviation found = deviation(others[i], own[i], {}, {});
    if (found.largest_error > 0) farthest = std::max(farthest, found.largest_error / found.largest);
  }
  return farthest;
}

Tensors call(const Function& function, const Tensors& inputs, bool in_place, at::Device device) {
  Tensors arguments = in_place ? map_each(inputs, strided_copy) : inputs;
  Tensors outputs = run_to_completion(device, [&] { return function(arguments); });
  if (!std::ranges::all_of(outputs, &at::Tensor::defined))
    throw std::invalid_argument("the workload returns an undefined tensor");
  return outputs.empty() && in_place ? arguments : outputs;
}

FilledMemory::FilledMemory(const Tensors& like) {
  Tensors blocks;  // The caching allocator hands them out next.
  for (const at::Tensor& tensor : like) {
    for (int i = 0; i < 4 && tensor.defined() && tensor.is_cuda() && is_plain(tensor); ++i)
      blocks.push_back(
          tensor.new_full({static_cast<std::int64_t>(tensor.nbytes())}, 255, at::kByte));
  }
  ::mallopt(M_PERTURB, 256);  // It fills with the complement of the low byte.
}

FilledMemory::~FilledMemory() { ::mallopt(M_PERTURB, 0); }

Function autocasting(Function function, const std::string& dtype, at::Device device) {
  if (dtype.empty()) return function;
  return [function = std::move(function), type = parse_dtype(dtype),
          kind = device.type()](const Tensors& inputs) {
    const auto undo = c10::make_scope_exit([kind, before = at::autocast::get_autocast_dtype(kind)] {
      at::autocast::set_autocast_enabled(kind, false);
      at::autocast::set_autocast_dtype(kind, before);
      at::autocast::clear_cache();
    });
    at::autocast::set_autocast_dtype(kind, type);
    at::autocast::set_autocast_enabled(kind, true);
    return function(inputs);
  };
}

}  // namespace ksweep
