#include "kernels/householder/wy.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <algorithm>

// Every matrix product here writes a whole contiguous tensor. Updating a slice in place would save
// a copy, but ATen's CPU backend then loops over the batch, one dispatch a matrix.
namespace ksweep::kernels::wy {
namespace {

/// The part of each matrix from row and column `corner` on.
at::Tensor trailing(const at::Tensor& matrices, std::int64_t corner) {
  return corner == 0 ? matrices : matrices.slice(1, corner).slice(2, corner);
}

/// Solves with one triangle of `gram`, taking its diagonal as 1.
at::Tensor solve(const at::Tensor& gram, const at::Tensor& right, bool upper) {
  if (gram.size(1) == 1) return right;
  return at::linalg_solve_triangular(gram, right, upper, /*left=*/true, /*unitriangular=*/true);
}

}  // namespace

Product forward(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t panel_width) {
  const std::int64_t rank = vectors.size(2);
  Product result{.factors = {.v = vectors.tril(-1).contiguous()}};
  Factors& saved = result.factors;
  saved.v.diagonal(0, 1, 2).fill_(1);
  if (rank > panel_width) saved.z = vectors.new_full({vectors.size(0), rank, rank}, 0);

  // Last panel first, as in LAPACK's orgqr: the later ones touch only the trailing rows and
  // columns, so C is [I 0; 0 q].
  for (std::int64_t j = (rank - 1) / panel_width * panel_width; j >= 0; j -= panel_width) {
    const std::int64_t width = std::min(panel_width, rank - j);
    const at::Tensor v = trailing(saved.v, j).narrow(2, 0, width);
    const at::Tensor scale = tau.narrow(1, j, width);
    const at::Tensor later = result.q;
    const at::Tensor& gram = saved.grams.emplace_back(v.mT().bmm(v).mul_(scale.unsqueeze(1)));
    at::Tensor projected = v.narrow(1, 0, width).mT();
    if (later.defined()) projected = at::cat({projected, v.slice(1, width).mT().bmm(later)}, 2);
    const at::Tensor z = solve(gram, projected, /*upper=*/true);

    result.q = v.bmm(z.mul(scale.neg().unsqueeze(2)));
    result.q.diagonal(0, 1, 2).narrow(1, 0, width).add_(1);
    if (later.defined()) trailing(result.q, width).add_(later);
    if (rank > panel_width) {
      trailing(saved.z, j).narrow(1, 0, width).copy_(z);
    } else {
      saved.z = z;
    }
  }
  std::ranges::reverse(saved.grams);
  return result;
}

// With X = -D Z, the product is Q = E + V X. For a panel whose result has the gradient G:
//     (I + stril(V^T V D)) Y = V^T G        R = -D Y        dtau = -rowsum(Y o Z)
//     dV = G X^T + E R^T + V' S^T           dC = G + V R
// V' and X' are those of this and all later panels, and S is striu(R X'^T) with its own square
// made symmetric. C itself is never needed, so nothing is recovered by undoing a reflector.
Gradients backward(const at::Tensor& dq, const at::Tensor& tau, const Factors& factors) {
  const at::Tensor minus_tau = tau.neg().unsqueeze(2);
  const at::Tensor all_x = factors.z.mul(minus_tau);
  const bool one_panel = factors.grams.size() == 1;
  at::Tensor dvectors = one_panel ? at::Tensor{} : dq.new_full(dq.sizes(), 0);
  std::vector<at::Tensor> dtaus;
  at::Tensor g = dq.contiguous();
  std::int64_t j = 0;
  for (const at::Tensor& gram : factors.grams) {
    const std::int64_t width = gram.size(1);
    const at::Tensor rest_v = trailing(factors.v, j);
    const at::Tensor rest_x = trailing(all_x, j);
    const at::Tensor v = rest_v.narrow(2, 0, width);
    const at::Tensor y = solve(gram, v.mT().bmm(g), /*upper=*/false);
    const at::Tensor r = y.mul(minus_tau.narrow(1, j, width));
    dtaus.push_back(y.mul(trailing(factors.z, j).narrow(1, 0, width)).sum(2));

    const at::Tensor s = r.bmm(rest_x.mT()).triu_(1);
    const at::Tensor square = s.narrow(2, 0, width);
    square.copy_(square.add(square.mT()));
    const at::Tensor dv = g.bmm(rest_x.narrow(1, 0, width).mT()).baddbmm_(rest_v, s.mT());
    dv.narrow(1, 0, r.size(2)).add_(r.mT());
    dv.narrow(1, 0, width).tril_(-1);
    if (one_panel) {
      dvectors = dv;
    } else {
      trailing(dvectors, j).narrow(2, 0, width).copy_(dv);
    }
    if (r.size(2) > width) g = trailing(g, width).baddbmm(v.slice(1, width), r.slice(2, width));
    j += width;
  }
  return {.vectors = dvectors, .tau = (one_panel ? dtaus[0] : at::cat(dtaus, 1)).neg_()};
}

}  // namespace ksweep::kernels::wy
