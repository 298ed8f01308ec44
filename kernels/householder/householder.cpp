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

// The kernels take raw pointers, and anyone can call these two through torch.ops.
void check_batch(In vectors, In tau) {
  check_arguments(vectors, tau);
  TORCH_CHECK(vectors.dim() == 3 && tau.size(1) == vectors.size(2) && !vectors.is_complex(),
              "expected real b x d x r vectors and b x r tau");
}

Pair forward_kernel(In vectors, In tau, std::int64_t path) {
  check_batch(vectors, tau);
  TORCH_CHECK(path >= wy_path, "unknown path ", path);
  Product product = forward(vectors, tau, path);
  return {std::move(product.q), std::move(product.z)};
}

Pair backward_kernel(In dq, In vectors, In tau, In z, std::int64_t path) {
  check_batch(vectors, tau);
  TORCH_CHECK(path >= wy_path && dq.sizes() == vectors.sizes() &&
                  z.sizes() == (at::IntArrayRef{tau.size(0), tau.size(1), tau.size(1)}) &&
                  dq.device() == vectors.device() && z.device() == vectors.device(),
              "dq and z must be those of the forward call");
  Gradients gradients = backward(dq, vectors, tau, z, path);
  return {std::move(gradients.vectors), std::move(gradients.tau)};
}

Pair forward_shapes(In vectors, In tau, std::int64_t /*path*/) {
  return {vectors.new_empty_symint(vectors.sym_sizes()),
          tau.new_empty_symint({tau.sym_size(0), tau.sym_size(1), tau.sym_size(1)})};
}

Pair backward_shapes(In /*dq*/, In vectors, In tau, In /*z*/, std::int64_t /*path*/) {
  return {vectors.new_empty_symint(vectors.sym_sizes()), tau.new_empty_symint(tau.sym_sizes())};
}

Pair dispatch_forward(In vectors, In tau, std::int64_t path) {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("ksweep::_householder_forward", "")
                                 .typed<decltype(forward_kernel)>();
  return handle.call(vectors, tau, path);
}

Pair dispatch_backward(In dq, In vectors, In tau, In z, std::int64_t path) {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("ksweep::_householder_backward", "")
                                 .typed<decltype(backward_kernel)>();
  return handle.call(dq, vectors, tau, z, path);
}

bool has_tangent(In tensor) { return tensor._fw_grad(/*level=*/0).defined(); }

/// Gradients that autograd can differentiate again.
variable_list differentiable_gradients(In dq, In vectors, In tau) {
  const bool keeps_graph = at::GradMode::is_enabled();
  const at::AutoGradMode recording{true};
  // Each is an input of its own, or a tau that was computed from the vectors would count twice.
  const auto input = [](In tensor) {
    return tensor.requires_grad() ? tensor.alias() : tensor.detach().requires_grad_(true);
  };
  const variable_list inputs{input(vectors), input(tau)};
  return torch::autograd::grad({wy::differentiable(inputs[0], inputs[1])}, inputs, {dq},
                               keeps_graph, keeps_graph);
}

struct HouseholderProduct : torch::autograd::Function<HouseholderProduct> {
  static variable_list forward(AutogradContext* context, In vectors, In tau, std::int64_t path) {
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    auto [q, z] = dispatch_forward(vectors, tau, path);
    context->save_for_backward({vectors, tau, z});
    context->saved_data["path"] = path;
    context->mark_non_differentiable({z});
    context->set_materialize_grads(false);
    return {std::move(q), std::move(z)};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    In dq = gradients[0];
    if (!dq.defined()) return variable_list(3);
    const variable_list saved = context->get_saved_variables();
    if (at::GradMode::is_enabled() || has_tangent(dq)) {
      const variable_list result = differentiable_gradients(dq, saved[0], saved[1]);
      return {result[0], result[1], {}};
    }
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    auto [dvectors, dtau] =
        dispatch_backward(dq, saved[0], saved[1], saved[2], context->saved_data["path"].toInt());
    return {std::move(dvectors), std::move(dtau), {}};
  }
};

Pair forward_with_autograd(In vectors, In tau, std::int64_t path) {
  variable_list results = HouseholderProduct::apply(vectors, tau, path);
  return {std::move(results[0]), std::move(results[1])};
}

at::Tensor product_by(In vectors, In tau, std::int64_t path) {
  check_arguments(vectors, tau);
  const c10::SymInt columns = vectors.sym_size(-1);
  const c10::SymInt reflectors = tau.sym_size(-1);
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
  if (vectors.dim() == 3) return std::get<0>(dispatch_forward(vectors, tau, path));
  c10::SymInt batch = 1;
  for (std::int64_t i = 0; i < vectors.dim() - 2; ++i) batch *= vectors.sym_size(i);
  return product_by(vectors.reshape_symint({batch, vectors.sym_size(-2), columns}),
                    tau.reshape_symint({batch, columns}), path)
      .view_symint(vectors.sym_sizes());
}

}  // namespace

at::Tensor householder_product(In vectors, In tau) { return product_by(vectors, tau, best_path); }

at::Tensor fused_reflections(In vectors, In tau) { return product_by(vectors, tau, fused_path); }

at::Tensor blocked_wy(In vectors, In tau, std::int64_t panel_width) {
  TORCH_CHECK(panel_width >= 0, "blocked_wy: panel_width must not be negative");
  return product_by(vectors, tau, panel_width > 0 ? panel_width : wy_path);
}

TORCH_LIBRARY(ksweep, library) {
  using c10::DispatchKey;
  library.def("householder_product(Tensor input, Tensor tau) -> Tensor");
  library.impl("householder_product", DispatchKey::CompositeImplicitAutograd,
               TORCH_FN(householder_product));
  library.impl("householder_product", DispatchKey::FuncTorchBatchedDecomposition,
               TORCH_FN(householder_product));

  library.def("_householder_forward(Tensor vectors, Tensor tau, int path) -> (Tensor, Tensor)");
  library.impl("_householder_forward", DispatchKey::CompositeExplicitAutograd,
               TORCH_FN(forward_kernel));
  library.impl("_householder_forward", DispatchKey::Meta, TORCH_FN(forward_shapes));
  library.impl("_householder_forward", DispatchKey::Autograd, TORCH_FN(forward_with_autograd));

  library.def(
      "_householder_backward(Tensor dq, Tensor vectors, Tensor tau, Tensor z, int path) -> "
      "(Tensor, Tensor)");
  library.impl("_householder_backward", DispatchKey::CompositeExplicitAutograd,
               TORCH_FN(backward_kernel));
  library.impl("_householder_backward", DispatchKey::Meta, TORCH_FN(backward_shapes));
}

}  // namespace ksweep::kernels
