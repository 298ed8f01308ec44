#include "kernels/householder/wy.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include <algorithm>

#include "kernels/full_precision.h"
#include "kernels/householder/arguments.h"

namespace ksweep::kernels::wy {
namespace {

/// The part of each matrix from row and column `corner` on.
at::Tensor trailing(const at::Tensor& matrices, std::int64_t corner) {
  return corner == 0 ? matrices : matrices.slice(1, corner).slice(2, corner);
}

/// out = keep out + left right. Given a slice to write, ATen's CPU backend loops over the batch,
/// one dispatch a matrix, so there the product goes through a temporary.
void add_product(const at::Tensor& out, const at::Tensor& left, const at::Tensor& right,
                 int keep = 1) {
  if (!out.is_cpu() || out.size(0) == 1 || out.is_contiguous()) {
    out.baddbmm_(left, right, keep);
  } else if (keep == 0) {
    out.copy_(left.bmm(right));
  } else {
    out.add_(left.bmm(right));
  }
}

/// Solves with one triangle of `gram`, taking its diagonal as 1.
at::Tensor solve(const at::Tensor& gram, const at::Tensor& right, bool upper) {
  if (gram.size(1) == 1) return right;
  // From the right and transposed, which is the order that BLAS has without a copy.
  return at::linalg_solve_triangular(gram.mT(), right.mT(), !upper, /*left=*/false,
                                     /*unitriangular=*/true)
      .mT();
}

/// Only the panels' own squares are made triangular, since nothing above them is read.
at::Tensor unit_lower(const at::Tensor& vectors, std::int64_t panel_width) {
  const at::Tensor v = vectors.clone(at::MemoryFormat::Contiguous);
  for (std::int64_t j = 0; j < v.size(2); j += panel_width) {
    v.slice(1, j, j + panel_width).slice(2, j, j + panel_width).tril_(-1);
  }
  v.diagonal(0, 1, 2).fill_(1);
  return v;
}

/// V^T V D.
at::Tensor gram_of(const at::Tensor& v, const at::Tensor& scale) {
  return v.mT().bmm(v).mul_(scale.unsqueeze(1));
}

}  // namespace

std::int64_t choose_panel_width(std::int64_t rank) {
  if (rank <= 128) return 32;
  return rank <= 512 ? 64 : 96;
}

Product forward(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t panel_width) {
  const FullPrecision full_precision;
  const at::Tensor factors = tau_or_default(vectors, tau);
  const std::int64_t rank = vectors.size(2);
  const at::Tensor all_v = unit_lower(vectors, panel_width);
  const Product result{vectors.new_full(vectors.sizes(), 0),
                       vectors.new_full({vectors.size(0), rank, rank}, 0)};
  result.q.diagonal(0, 1, 2).fill_(1);

  // Last panel first, as in LAPACK's orgqr: the later ones touch only the trailing rows and
  // columns, so C is [I 0; 0 later].
  for (std::int64_t j = (rank - 1) / panel_width * panel_width; j >= 0; j -= panel_width) {
    const std::int64_t width = std::min(panel_width, rank - j);
    const at::Tensor v = trailing(all_v, j).narrow(2, 0, width);
    const at::Tensor scale = factors.narrow(1, j, width);
    const at::Tensor c = trailing(result.q, j);
    at::Tensor projected = v.narrow(1, 0, width).mT();
    if (j + width < rank)
      projected = at::cat({projected, v.slice(1, width).mT().bmm(trailing(c, width))}, 2);
    const at::Tensor z = solve(gram_of(v, scale), projected, /*upper=*/true);
    add_product(c, v, z.mul(scale.neg().unsqueeze(2)));
    trailing(result.saved, j).narrow(1, 0, width).copy_(z);
  }
  return result;
}

// With X = -D Z, the product is Q = E + V X. For a panel whose result has the gradient G:
//
//     (I + stril(V^T V D)) Y = V^T G        R = -D Y        dtau = -rowsum(Y o Z)
//     dV = G X^T + E R^T + V' S^T           dC = G + V R
//
// V' and X' are those of this and all later panels, and S is striu(R X'^T) with its own square
// made symmetric. C itself is never needed, so nothing is recovered by undoing a reflector.
Gradients backward(const at::Tensor& dq, const at::Tensor& vectors, const at::Tensor& tau,
                   const at::Tensor& z, std::int64_t panel_width) {
  const FullPrecision full_precision;
  const std::int64_t rank = vectors.size(2);
  const at::Tensor all_v = unit_lower(vectors, panel_width);
  const at::Tensor factors = tau_or_default(vectors, tau);
  const at::Tensor minus_tau = factors.neg().unsqueeze(2);
  const at::Tensor all_x = z.mul(minus_tau);
  Gradients result{dq.new_full(dq.sizes(), 0), factors.new_empty(factors.sizes())};
  const at::Tensor all_g =
      rank > panel_width ? dq.clone(at::MemoryFormat::Contiguous) : dq.contiguous();

  for (std::int64_t j = 0; j < rank; j += panel_width) {
    const std::int64_t width = std::min(panel_width, rank - j);
    const at::Tensor g = trailing(all_g, j);
    const at::Tensor rest_v = trailing(all_v, j);
    const at::Tensor rest_x = trailing(all_x, j);
    const at::Tensor v = rest_v.narrow(2, 0, width);
    const at::Tensor y =
        solve(gram_of(v, factors.narrow(1, j, width)), v.mT().bmm(g), /*upper=*/false);
    const at::Tensor r = y.mul(minus_tau.narrow(1, j, width));
    result.tau.narrow(1, j, width).copy_(y.mul(trailing(z, j).narrow(1, 0, width)).sum(2).neg_());

    const at::Tensor dv = trailing(result.vectors, j).narrow(2, 0, width);
    add_product(dv, g, rest_x.narrow(1, 0, width).mT(), /*keep=*/0);
    // X' and V' are triangular, so each panel of them starts at its diagonal.
    for (std::int64_t k = 0; k < rank - j; k += panel_width) {
      const at::Tensor s = r.slice(2, k).bmm(trailing(rest_x, k).slice(1, 0, panel_width).mT());
      if (k == 0) {
        const at::Tensor square = s.triu_(1).narrow(2, 0, width);
        square.copy_(square.add(square.mT()));
      }
      add_product(dv.slice(1, k), trailing(rest_v, k).slice(2, 0, panel_width), s.mT());
    }
    dv.narrow(1, 0, r.size(2)).add_(r.mT());
    dv.narrow(1, 0, width).tril_(-1);
    if (j + width < rank) add_product(trailing(g, width), v.slice(1, width), r.slice(2, width));
  }
  if (tau.defined()) return result;
  const at::Tensor through_tau = result.tau.mul(factors).mul_(factors).unsqueeze(1);
  return {result.vectors.addcmul_(all_v, through_tau, -1).tril_(-1), {}};
}

at::Tensor differentiable(const at::Tensor& vectors, const at::Tensor& tau) {
  // No guard reaches the derivatives, or below a torch.func transform. Autocast leaves float64 be.
  if (vectors.scalar_type() == at::kFloat && (vectors.is_cpu() || vectors.is_cuda()) &&
      at::autocast::is_autocast_enabled(vectors.device().type())) {
    return differentiable(vectors.to(at::kDouble), tau.defined() ? tau.to(at::kDouble) : tau)
        .to(at::kFloat);
  }
  const FullPrecision full_precision;
  const at::Tensor identity =
      at::eye_symint(vectors.sym_size(-2), vectors.sym_size(-1), vectors.options());
  const bool shrinks = !tau.defined() && vectors.sym_size(-2) > 0;
  const at::Tensor v =
      (shrinks ? vectors.mul(shrink_factors(vectors)) : vectors).tril(-1).add(identity);
  const at::Tensor factors = tau_or_default(v, tau);
  const at::Tensor gram = v.mH().matmul(v).mul(factors.unsqueeze(-2)).triu(1);
  const at::Tensor z =
      at::linalg_solve_triangular(gram, v.narrow_symint(-2, 0, vectors.sym_size(-1)).mH(),
                                  /*upper=*/true, /*left=*/true, /*unitriangular=*/true);
  return identity.sub(v.matmul(z.mul(factors.unsqueeze(-1))));
}

}  // namespace ksweep::kernels::wy
