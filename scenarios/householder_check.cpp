#include "scenarios/householder_check.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "scenarios/batches.h"

namespace ksweep::scenarios {
namespace {

constexpr std::int64_t probes = 2;

/// Here vectors are rows: b x n x d.
class Reflectors {
 public:
  explicit Reflectors(const at::Tensor& vectors)
      : v_(vectors.mT().to(at::kDouble, false, true, at::MemoryFormat::Contiguous)),
        tau_(v_.square().sum(2, true).reciprocal_().mul_(2)) {}

  [[nodiscard]] const at::Tensor& tau() const { return tau_; }

  /// Q x, for rows x of length r.
  [[nodiscard]] at::Tensor apply(const at::Tensor& x) const {
    at::Tensor rows = at::constant_pad_nd(x, {0, v_.size(2) - x.size(2)});
    for (std::int64_t i = v_.size(1); i-- > 0;) reflect(i, rows, coefficients(i, rows));
    return rows;
  }

  /// The gradient of the sum of y^T Q x by the vectors, through tau too, given Q x.
  ///
  /// A reflector is its own inverse, so undoing them in turn gives the x and y that each one sees.
  /// With p = tau v.x and q = tau v.y, its gradient is p y - q x. The diagonal of the input acts
  /// only through a tau that is given, which leaves -p q.
  [[nodiscard]] at::Tensor gradient(const at::Tensor& qx, const at::Tensor& y, Tau tau) const {
    const at::Tensor rows = at::cat({qx, y}, 1);
    at::Tensor result = at::zeros_like(v_);
    for (std::int64_t i = 0; i < v_.size(1); ++i) {
      const at::Tensor both = coefficients(i, rows);
      const at::Tensor p = both.narrow(1, 0, probes);
      const at::Tensor minus_q = both.narrow(1, probes, probes).neg();
      const at::Tensor row = result.narrow(1, i, 1).slice(2, i);
      row.copy_(at::cat({minus_q, p}, 1).mT().bmm(rows.slice(2, i)));
      row.narrow(2, 0, 1).copy_(p.mul(minus_q).sum(1, true).mul_(tau == Tau::given ? 1 : 0));
      reflect(i, rows, both);
    }
    return result;
  }

 private:
  [[nodiscard]] at::Tensor vector(std::int64_t i) const { return v_.narrow(1, i, 1).slice(2, i); }

  [[nodiscard]] at::Tensor coefficients(std::int64_t i, const at::Tensor& rows) const {
    return rows.slice(2, i).mul(vector(i)).sum(2, true).mul_(tau_.narrow(1, i, 1));
  }

  void reflect(std::int64_t i, const at::Tensor& rows, const at::Tensor& coefficients) const {
    rows.slice(2, i).addcmul_(coefficients, vector(i), -1);
  }

  at::Tensor v_;
  at::Tensor tau_;
};

/// Some matrices of the batch, and all that goes with them.
struct Part {
  std::int64_t first = 0;
  at::Tensor vectors, q, gradient, x, y;
};

void check_part(Trial& trial, const Part& part, Tau tau) {
  const auto d = static_cast<double>(part.vectors.size(1));
  const auto r = static_cast<double>(part.vectors.size(2));
  // Errors gather over sums of d terms and over r steps. Q x has r units spread over d rows.
  const Tolerance tolerance{.growth = std::sqrt(d) + std::sqrt(r), .magnitude = std::sqrt(r / d)};
  const std::string where = part.first == 0 ? "" : c10::str(", from matrix ", part.first, " on,");
  const Reflectors reflectors{part.vectors};
  const at::Tensor qx = reflectors.apply(part.x);
  trial.expect_close("Q applied to random vectors" + where, part.x.bmm(part.q.to(at::kDouble).mT()),
                     qx, tolerance);
  if (!part.gradient.defined()) return;

  // The gradient's elements are not of one size. A column goes with |v| tau = sqrt(2 tau), and a
  // row with that of x, which is near 1 in the first r rows and sqrt(r / d) below them.
  const at::Tensor columns = reflectors.tau().mul(2).sqrt_().mT();
  const at::Tensor rows = columns.new_full({part.vectors.size(1), 1}, tolerance.magnitude);
  rows.narrow(0, 0, part.vectors.size(2)).fill_(1);
  trial.expect_close("the scaled gradient" + where, part.gradient.div(columns).div_(rows),
                     reflectors.gradient(qx, part.y, tau).mT().div_(columns).div_(rows),
                     {.growth = tolerance.growth, .magnitude = 1});
}

}  // namespace

void check_reflections(Trial& trial, Tau tau) {
  const at::Tensor& vectors = trial.inputs().at(0);
  const at::Tensor& q = trial.outputs().at(0);
  if (q.sizes() != vectors.sizes()) {
    trial.expect_close("Q", q, vectors, {});
    return;
  }
  const at::Tensor x = trial.normal({vectors.size(0), probes, vectors.size(2)});
  at::Tensor y;
  at::Tensor gradient;
  if (trial.differentiates()) {
    y = trial.normal({vectors.size(0), probes, vectors.size(1)});
    gradient = trial.gradients({y.to(q.dtype()).mT().bmm(x.to(q.dtype()))}).at(0);
  }
  const std::int64_t step = matrices_at_a_time(vectors);
  for (std::int64_t first = 0; first < vectors.size(0); first += step) {
    const auto cut = [&](const at::Tensor& batch) {
      return batch.defined() ? batch.slice(0, first, first + step) : batch;
    };
    check_part(trial, {first, cut(vectors), cut(q), cut(gradient), cut(x), cut(y)}, tau);
  }
}

}  // namespace ksweep::scenarios
