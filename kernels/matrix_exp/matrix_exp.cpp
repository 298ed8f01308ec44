// The operator is a composite of two opaque ones, so that torch.compile sees only their shapes.

#include "kernels/matrix_exp/matrix_exp.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_make_dual.h>
#include <ATen/ops/_unpack_dual.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_matrix_exp.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "kernels/matrix_exp/paths.h"

namespace ksweep::kernels {
namespace exponential {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Pair = std::tuple<at::Tensor, at::Tensor>;
using In = const at::Tensor&;

constexpr std::int64_t most_stages = 64;

void check_matrices(In a) {
  TORCH_CHECK(a.dim() >= 2 && a.sym_size(-1) == a.sym_size(-2),
              "matrix_exp: input must be ... x d x d, not ", a.sym_sizes());
  TORCH_CHECK(a.scalar_type() == at::kFloat || a.scalar_type() == at::kDouble,
              "matrix_exp: input must be float32 or float64, not ", a.dtype(),
              "; convert it, or use torch.linalg.matrix_exp");
}

/// The kernels take raw pointers, and anyone can call these two through torch.ops.
void check_call(In a, std::int64_t stages, std::int64_t path) {
  check_matrices(a);
  TORCH_CHECK(a.dim() == 3 && stages >= 0 && stages <= most_stages && path >= 0 &&
                  path <= static_cast<int>(Path::shared),
              "expected b x d x d matrices, a number of stages and a path");
}

Pair forward_kernel(In a, std::int64_t stages, std::int64_t path) {
  check_call(a, stages, path);
  const at::Tensor saved = a.new_empty_symint(saved_sizes(a, static_cast<int>(stages)));
  return {forward(a, saved, static_cast<int>(stages), static_cast<Path>(path)), saved};
}

at::Tensor backward_kernel(In gradient, In a, In saved, std::int64_t stages, std::int64_t path) {
  check_call(a, stages, path);
  TORCH_CHECK(
      gradient.sizes() == a.sizes() && gradient.device() == a.device() &&
          saved.device() == a.device() &&
          saved.sym_sizes() == c10::SymIntArrayRef{saved_sizes(a, static_cast<int>(stages))},
      "the gradient and the saved stages must be those of the forward call");
  return backward(gradient, a, saved.contiguous(), static_cast<int>(stages),
                  static_cast<Path>(path));
}

Pair forward_shapes(In a, std::int64_t stages, std::int64_t /*path*/) {
  return {a.new_empty_symint(a.sym_sizes()),
          a.new_empty_symint(saved_sizes(a, static_cast<int>(stages)))};
}

at::Tensor backward_shape(In /*gradient*/, In a, In /*saved*/, std::int64_t /*stages*/,
                          std::int64_t /*path*/) {
  return a.new_empty_symint(a.sym_sizes());
}

template <typename Kernel>
auto operator_named(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Kernel>();
}

Pair dispatch_forward(In a, std::int64_t stages, std::int64_t path) {
  static const auto handle =
      operator_named<decltype(forward_kernel)>("ksweep::_matrix_exp_forward");
  return handle.call(a, stages, path);
}

bool has_tangent(In tensor) { return tensor._fw_grad(/*level=*/0).defined(); }

// The derivative at A in a direction E is a corner of the exponential of [A E; 0 A] (Mathias 1996).
// Autograd can differentiate that again.

/// The corner is linear in E, whose size must not add squarings or overflow. So E is divided by
/// this power of two, which has no derivative.
at::Tensor size_of(In direction) {
  if (direction.sym_numel() == 0) return direction.new_ones({});
  const double smallest = direction.scalar_type() == at::kFloat ? 0x1p-126 : 0x1p-1022;
  const at::Tensor largest = direction.abs().amax({-2, -1}, true);
  return largest.masked_fill(largest.eq(0), 1).log2().ceil().sub(1).exp2().clamp_min(smallest);
}

at::Tensor derivative_block(In a, In direction) {
  const at::Tensor top = at::cat({a, direction.div(size_of(direction))}, -1);
  return at::cat({top, at::cat({at::zeros_like(a), a}, -1)}, -2);
}

at::Tensor derivative_corner(In exponential, In direction) {
  const c10::SymInt d = direction.sym_size(-1);
  return exponential.narrow_symint(-2, 0, d).narrow_symint(-1, d, d).mul(size_of(direction));
}

at::Tensor differentiable_derivative(In a, In direction) {
  return derivative_corner(kernels::matrix_exp(derivative_block(a, direction)), direction);
}

struct MatrixExp : torch::autograd::Function<MatrixExp> {
  static variable_list forward(AutogradContext* context, In a, std::int64_t stages,
                               std::int64_t path) {
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    auto [result, saved] = dispatch_forward(a, stages, path);
    context->save_for_backward({a, saved});
    context->saved_data["stages"] = stages;
    context->saved_data["path"] = path;
    context->mark_non_differentiable({saved});
    context->set_materialize_grads(false);
    return {std::move(result), std::move(saved)};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    In gradient = gradients[0];
    if (!gradient.defined()) return variable_list(3);
    const variable_list saved = context->get_saved_variables();
    if (at::GradMode::is_enabled() || has_tangent(gradient))
      return {differentiable_derivative(saved[0].mT(), gradient), {}, {}};
    static const auto handle =
        operator_named<decltype(backward_kernel)>("ksweep::_matrix_exp_backward");
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    return {handle.call(gradient, saved[0], saved[1], context->saved_data["stages"].toInt(),
                        context->saved_data["path"].toInt()),
            {},
            {}};
  }
};

Pair forward_with_autograd(In a, std::int64_t stages, std::int64_t path) {
  variable_list results = MatrixExp::apply(a, stages, path);
  return {std::move(results[0]), std::move(results[1])};
}

bool needs_aten(In a) {
  // A function that was written for autograd in C++ can be neither transformed by torch.func, nor
  // differentiated in both modes at once. The Python package spares its callers this.
  const bool transformed =
      c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerFrontMode);
  return transformed || (has_tangent(a) && a.requires_grad() && at::GradMode::is_enabled());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(ksweep, library) {
  using c10::DispatchKey;
  const auto define_composite = [&](const std::string& name, const char* signature, auto kernel) {
    library.def((name + signature).c_str());
    for (const DispatchKey key :
         {DispatchKey::CompositeImplicitAutograd, DispatchKey::FuncTorchBatchedDecomposition})
      library.impl(name.c_str(), key, kernel);
  };
  define_composite("matrix_exp", "(Tensor input) -> Tensor", TORCH_FN(kernels::matrix_exp));
  define_composite("_derivative_block", "(Tensor a, Tensor direction) -> Tensor",
                   TORCH_FN(derivative_block));
  define_composite("_derivative_corner", "(Tensor exponential, Tensor direction) -> Tensor",
                   TORCH_FN(derivative_corner));

  library.def("_matrix_exp_forward(Tensor a, int stages, int path) -> (Tensor, Tensor)");
  library.impl("_matrix_exp_forward", DispatchKey::CompositeExplicitAutograd,
               TORCH_FN(forward_kernel));
  library.impl("_matrix_exp_forward", DispatchKey::Meta, TORCH_FN(forward_shapes));
  library.impl("_matrix_exp_forward", DispatchKey::Autograd, TORCH_FN(forward_with_autograd));

  library.def(
      "_matrix_exp_backward(Tensor gradient, Tensor a, Tensor saved, int stages, int path) -> "
      "Tensor");
  library.impl("_matrix_exp_backward", DispatchKey::CompositeExplicitAutograd,
               TORCH_FN(backward_kernel));
  library.impl("_matrix_exp_backward", DispatchKey::Meta, TORCH_FN(backward_shape));
}

}  // namespace exponential

at::Tensor matrix_exp_by(const at::Tensor& matrices, exponential::Path path) {
  using namespace exponential;
  check_matrices(matrices);
  const c10::SymInt d = matrices.sym_size(-1);
  if (d == 1) return matrices.exp();
  if (needs_aten(matrices))
    return at::linalg_matrix_exp(matrices.to(at::kDouble)).to(matrices.scalar_type());
  if (exponential::has_tangent(matrices)) {
    const auto [primal, tangent] = at::_unpack_dual(matrices, 0);
    return at::_make_dual(matrix_exp_by(primal, path), differentiable_derivative(primal, tangent),
                          0);
  }
  if (matrices.dim() != 3) {
    c10::SymInt batch = 1;
    for (std::int64_t i = 0; i < matrices.dim() - 2; ++i) batch *= matrices.sym_size(i);
    return matrix_exp_by(matrices.reshape_symint({batch, d, d}), path)
        .view_symint(matrices.sym_sizes());
  }
  const bool is_differentiated = matrices.requires_grad() && at::GradMode::is_enabled();
  const int stages = is_differentiated ? stages_to_save(matrices, path) : 0;
  return std::get<0>(
      exponential::dispatch_forward(matrices, stages, static_cast<std::int64_t>(path)));
}

at::Tensor matrix_exp(const at::Tensor& matrices) {
  return matrix_exp_by(matrices, exponential::Path::best);
}

}  // namespace ksweep::kernels
