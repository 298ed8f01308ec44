#include "kernels/householder/householder.h"

#include <ATen/Context.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/autograd/custom_function.h>

#include "kernels/householder/arguments.h"
#include "kernels/householder/wy.h"

namespace ksweep::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct BlockedWy : torch::autograd::Function<BlockedWy> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& vectors,
                            const at::Tensor& tau, std::int64_t panel_width) {
    if (vectors.numel() == 0) {
      context->save_for_backward({tau});
      return at::empty_like(vectors);
    }
    const at::NoTF32Guard full_precision;
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    wy::Product product = wy::forward(vectors, tau, panel_width);
    variable_list saved{tau, product.factors.v, product.factors.z};
    saved.insert(saved.end(), product.factors.grams.begin(), product.factors.grams.end());
    context->save_for_backward(std::move(saved));
    return std::move(product.q);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    // The saved factors carry no graph, so a second derivative would silently lack terms.
    TORCH_CHECK(!at::GradMode::is_enabled(),
                "blocked_wy has no second derivative; use reflect_sequentially with create_graph");
    const variable_list saved = context->get_saved_variables();
    if (gradients[0].numel() == 0) return {gradients[0], at::empty_like(saved[0]), {}};
    const at::NoTF32Guard full_precision;
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    const wy::Gradients result =
        wy::backward(gradients[0], saved[0],
                     {.v = saved[1], .z = saved[2], .grams = {saved.begin() + 3, saved.end()}});
    return {result.vectors, result.tau, {}};
  }
};

/// Wider panels make better matrix products; narrower ones skip more zeros and round less.
std::int64_t choose_panel_width(std::int64_t rank) {
  if (rank <= 128) return 32;
  return rank <= 512 ? 64 : 128;
}

}  // namespace

at::Tensor blocked_wy(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t panel_width) {
  check_arguments(vectors, tau);
  TORCH_CHECK(panel_width >= 0, "blocked_wy: panel_width must not be negative");
  return BlockedWy::apply(vectors, tau,
                          panel_width > 0 ? panel_width : choose_panel_width(vectors.size(2)));
}

at::Tensor householder_product(const at::Tensor& vectors, const at::Tensor& tau) {
  return blocked_wy(vectors, tau);
}

}  // namespace ksweep::kernels
