// The operator is a composite of two opaque ones, so that torch.compile sees only their shapes.

#include "kernels/householder/householder.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/constant_pad_nd.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "kernels/householder/arguments.h"
#include "kernels/householder/paths.h"
#include "kernels/householder/wy.h"

namespace ksweep::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Pair = std::tuple<at::Tensor, at::Tensor>;
using In = const at::Tensor&;
using Optional = const std::optional<at::Tensor>&;

std::optional<at::Tensor> if_defined(In tensor) {
  return tensor.defined() ? std::optional{tensor} : std::nullopt;
}

/// The kernels take raw pointers, and anyone can call these two through torch.ops.
at::Tensor checked_tau(In vectors, Optional given, std::int64_t path) {
  at::Tensor tau = given.value_or(at::Tensor{});
  check_arguments(vectors, tau);
  TORCH_CHECK(vectors.dim() == 3 && !vectors.is_complex() &&
                  (!tau.defined() || tau.size(1) == vectors.size(2)),
              "expected real b x d x r vectors and b x r tau");
  TORCH_CHECK(path >= lowest_path, "unknown path ", path);
  return tau;
}

Pair forward_kernel(In vectors, Optional tau, std::int64_t path) {
  Product product = forward(vectors, checked_tau(vectors, tau, path), path);
  return {std::move(product.q), std::move(product.saved)};
}

/// Without tau, its gradient has no elements.
Pair backward_kernel(In dq, In vectors, Optional given, In saved, std::int64_t path) {
  const at::Tensor tau = checked_tau(vectors, given, path);
  const std::array sizes{vectors.size(0), vectors.size(2), vectors.size(2)};
  TORCH_CHECK(dq.sizes() == vectors.sizes() && saved.sizes() == at::IntArrayRef{sizes} &&
                  dq.device() == vectors.device() && saved.device() == vectors.device(),
              "dq and z must be those of the forward call");
  Gradients gradients = backward(dq, vectors, tau, saved, path);
  return {std::move(gradients.vectors),
          tau.defined() ? std::move(gradients.tau) : vectors.new_empty({0})};
}

Pair forward_shapes(In vectors, Optional /*tau*/, std::int64_t /*path*/) {
  return {
      vectors.new_empty_symint(vectors.sym_sizes()),
      vectors.new_empty_symint({vectors.sym_size(0), vectors.sym_size(2), vectors.sym_size(2)})};
}

Pair backward_shapes(In /*dq*/, In vectors, Optional tau, In /*saved*/, std::int64_t /*path*/) {
  return {vectors.new_empty_symint(vectors.sym_sizes()),
          tau ? tau->new_empty_symint(tau->sym_sizes()) : vectors.new_empty({0})};
}

Pair dispatch_forward(In vectors, Optional tau, std::int64_t path) {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("ksweep::_householder_forward", "")
                                 .typed<decltype(forward_kernel)>();
  return handle.call(vectors, tau, path);
}

Pair dispatch_backward(In dq, In vectors, Optional tau, In saved, std::int64_t path) {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("ksweep::_householder_backward", "")
                                 .typed<decltype(backward_kernel)>();
  return handle.call(dq, vectors, tau, saved, path);
}

bool has_tangent(In tensor) { return tensor.defined() && tensor._fw_grad(/*level=*/0).defined(); }

/// Gradients that autograd can differentiate again: by the vectors, by tau, and none by the path.
variable_list differentiable_gradients(In dq, In vectors, In tau) {
  const bool keeps_graph = at::GradMode::is_enabled();
  const at::AutoGradMode recording{true};
  // Each is an input of its own, or a tau that was computed from the vectors would count twice.
  const auto input = [](In tensor) {
    return tensor.requires_grad() ? tensor.alias() : tensor.detach().requires_grad_(true);
  };
  variable_list inputs{input(vectors)};
  if (tau.defined()) inputs.push_back(input(tau));
  const at::Tensor q = wy::differentiable(inputs[0], tau.defined() ? inputs[1] : tau);
  variable_list gradients = torch::autograd::grad({q}, inputs, {dq}, keeps_graph, keeps_graph);
  gradients.resize(3);
  return gradients;
}

struct HouseholderProduct : torch::autograd::Function<HouseholderProduct> {
  static variable_list forward(AutogradContext* context, In vectors, Optional tau,
                               std::int64_t path) {
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    auto [q, saved] = dispatch_forward(vectors, tau, path);
    context->save_for_backward({vectors, tau.value_or(at::Tensor{}), saved});
    context->saved_data["path"] = path;
    context->mark_non_differentiable({saved});
    context->set_materialize_grads(false);
    return {std::move(q), std::move(saved)};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    In dq = gradients[0];
    if (!dq.defined()) return variable_list(3);
    const variable_list saved = context->get_saved_variables();
    In tau = saved[1];
    if (at::GradMode::is_enabled() || has_tangent(dq))
      return differentiable_gradients(dq, saved[0], tau);
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    auto [dvectors, dtau] = dispatch_backward(dq, saved[0], if_defined(tau), saved[2],
                                              context->saved_data["path"].toInt());
    return {std::move(dvectors), tau.defined() ? dtau : tau, {}};
  }
};

Pair forward_with_autograd(In vectors, Optional tau, std::int64_t path) {
  variable_list results = HouseholderProduct::apply(vectors, tau, path);
  return {std::move(results[0]), std::move(results[1])};
}

at::Tensor product_operator(In vectors, Optional tau) {
  return product_by(vectors, tau.value_or(at::Tensor{}), best_path);
}

}  // namespace

at::Tensor product_by(In vectors, In tau, std::int64_t path) {
  check_arguments(vectors, tau);
  const c10::SymInt columns = vectors.sym_size(-1);
  const c10::SymInt reflectors = tau.defined() ? tau.sym_size(-1) : columns;
  if (reflectors != columns) {
    // The columns past the last reflector are not read, and a zero tau reflects nothing.
    const std::array<c10::SymInt, 2> padding{0, columns - reflectors};
    return product_by(at::constant_pad_nd_symint(vectors.narrow_symint(-1, 0, reflectors), padding),
                      at::constant_pad_nd_symint(tau, padding), path);
  }
  // torch.func cannot transform a function that was written for autograd in C++.
  const bool transformed =
      c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerFrontMode);
  if (vectors.is_complex() || transformed || has_tangent(vectors) || has_tangent(tau))
    return wy::differentiable(vectors, tau);
  if (vectors.dim() == 3) return std::get<0>(dispatch_forward(vectors, if_defined(tau), path));
  c10::SymInt batch = 1;
  for (std::int64_t i = 0; i < vectors.dim() - 2; ++i) batch *= vectors.sym_size(i);
  return product_by(vectors.reshape_symint({batch, vectors.sym_size(-2), columns}),
                    tau.defined() ? tau.reshape_symint({batch, columns}) : tau, path)
      .view_symint(vectors.sym_sizes());
}

at::Tensor householder_product(In vectors, In tau) { return product_by(vectors, tau, best_path); }

at::Tensor fused_reflections(In vectors, In tau) { return product_by(vectors, tau, fused_path); }

bool fused_applies(In vectors) {
  const Shape shape{std::max<Index>(1, vectors.size(0)), vectors.size(1), vectors.size(2),
                    vectors.element_size()};
  return shape.r == 0 || applies(fused_path, shape, vectors.device());
}

at::Tensor blocked_wy(In vectors, In tau, std::int64_t panel_width) {
  TORCH_CHECK(panel_width >= 0, "blocked_wy: panel_width must not be negative");
  return product_by(vectors, tau, panel_width > 0 ? panel_width : wy_path);
}

TORCH_LIBRARY(ksweep, library) {
  using c10::DispatchKey;
  library.def("householder_product(Tensor input, Tensor? tau=None) -> Tensor");
  library.impl("householder_product", DispatchKey::CompositeImplicitAutograd,
               TORCH_FN(product_operator));
  library.impl("householder_product", DispatchKey::FuncTorchBatchedDecomposition,
               TORCH_FN(product_operator));

  library.def("_householder_forward(Tensor vectors, Tensor? tau, int path) -> (Tensor, Tensor)");
  library.impl("_householder_forward", DispatchKey::CompositeExplicitAutograd,
               TORCH_FN(forward_kernel));
  library.impl("_householder_forward", DispatchKey::Meta, TORCH_FN(forward_shapes));
  library.impl("_householder_forward", DispatchKey::Autograd, TORCH_FN(forward_with_autograd));

  library.def(
      "_householder_backward(Tensor dq, Tensor vectors, Tensor? tau, Tensor z, int path) -> "
      "(Tensor, Tensor)");
  library.impl("_householder_backward", DispatchKey::CompositeExplicitAutograd,
               TORCH_FN(backward_kernel));
  library.impl("_householder_backward", DispatchKey::Meta, TORCH_FN(backward_shapes));
}

}  // namespace ksweep::kernels
