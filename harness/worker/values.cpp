#include "harness/worker/values.h"

#include <map>
#include <set>

#include "harness/core/ranges.h"
#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

at::Tensor copy_of(const at::Tensor& tensor) {
  const bool expanded = is_plain(tensor) && contains(tensor.strides(), 0);
  const at::Tensor copy =
      expanded ? strided_copy(unexpanded(tensor.detach(), tensor)).expand(tensor.sizes()).detach()
               : strided_copy(tensor.detach());
  return copy.set_requires_grad(tensor.requires_grad());
}

bool is_changed(const at::Tensor& value, const at::Tensor& original) {
  return !value.is_same(original) && !value.is_nested() && !are_identical(value, original);
}

at::Tensor transformed(const at::Tensor& tensor, const protocol::Draw& request) {
  if (!is_inexact(tensor) || !is_plain(tensor) || tensor.numel() == 0) return tensor;
  const at::Tensor wide = widened_copy(unexpanded(tensor, tensor)).contiguous();
  at::Tensor chosen = wide.ne(0);
  if (!request.keeps_structure || !chosen.any().item<bool>()) chosen.fill_(true);
  const at::Tensor flat = wide.masked_select(chosen);
  const std::int64_t count = flat.numel();
  if (count < wide.numel() && flat.eq(1).all().item<bool>()) return tensor;
  flat.mul_(request.scale).add_(request.shift);
  for (std::int64_t spike = 0; spike < request.spikes; ++spike)
    flat[count - 1 - (spike * count / request.spikes)].add_(request.spike /
                                                            static_cast<double>(spike + 1));
  return wide.masked_scatter_(chosen, flat).to(tensor.scalar_type()).expand(tensor.sizes());
}

bool share_storage(const Tensors& tensors) {
  std::set<const void*> seen;
  return std::ranges::any_of(tensors, [&seen](const at::Tensor& tensor) {
    return is_plain(tensor) && !seen.insert(tensor.storage().data()).second;
  });
}

}  // namespace

std::int64_t salted(std::int64_t seed, std::int64_t salt) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(seed) ^
                                   static_cast<std::uint64_t>(salt));
}

Tensors tied(Tensors values, const Tensors& inputs) {
  std::map<const c10::TensorImpl*, at::Tensor> first;
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = first.try_emplace(inputs.at(i).unsafeGetTensorImpl(), values[i]).first->second;
  return values;
}

Tensors copy_of(const Tensors& inputs) {
  return tied(map_each(inputs, [](const at::Tensor& tensor) { return copy_of(tensor); }), inputs);
}

bool are_alike(const Tensors& values, const Tensors& originals) {
  return std::ranges::equal(values, originals, [](const at::Tensor& one, const at::Tensor& other) {
    return one.dtype() == other.dtype() && one.layout() == other.layout() &&
           (one.is_nested() || one.sizes() == other.sizes());
  });
}

protocol::Places changed_places(const Tensors& values, const Tensors& originals) {
  protocol::Places places;
  for (std::int64_t i = 0; i < std::min(std::ssize(values), std::ssize(originals)); ++i) {
    if (is_changed(values[i], originals[i])) places.push_back(i);
  }
  return places;
}

Tensors load(const Tensors& inputs, const Tensors& values, const protocol::Places& always) {
  Tensors loaded = inputs;
  for (std::int64_t i = 0; i < std::ssize(inputs); ++i) {
    at::Tensor& target = loaded[i];
    if (!contains(always, i) && !is_changed(target, values.at(i))) continue;
    if (is_plain(target)) {
      // As a kernel would, unseen by autograd, which may have saved it for a graph.
      unexpanded(target.variable_data(), target).copy_(unexpanded(values[i].detach(), target));
    } else {
      target = copy_of(values[i]);
    }
  }
  return tied(std::move(loaded), inputs);
}

Tensors as_loaded(const Tensors& inputs, Tensors values) {
  if (share_storage(inputs)) {
    const Tensors loaded = load(inputs, values);
    for (const std::int64_t place : changed_places(loaded, values))
      values[place] = copy_of(loaded[place]);
  }
  return tied(std::move(values), inputs);
}

Tensors vary(Tensors drawn, const Tensors& originals, const protocol::Draw& request) {
  const bool transforms = request.scale != 1 || request.shift != 0 || request.spikes > 0;
  for (std::int64_t i = 0; i < std::ssize(drawn); ++i) {
    if (!request.only.empty() && !contains(request.only, i)) {
      drawn[i] = originals.at(i);
    } else if (transforms) {
      drawn[i] = transformed(drawn[i], request);
    }
  }
  return drawn;
}

protocol::Prepare salted(protocol::Prepare request, std::int64_t salt) {
  request.seed = salted(request.seed, salt);
  const auto reseed = [salt](TensorSpec& spec) { spec.seed = salted(spec.seed, salt); };
  for (auto& [name, spec] : request.tensors) reseed(spec);
  if (request.call) for_each_tensor(request.call->arguments, reseed);
  return request;
}

}  // namespace ksweep
