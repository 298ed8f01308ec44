#include "scenarios/exponential.h"

#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_matrix_exp.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/matrix_exp/matrix_exp.h"
#include "scenarios/batches.h"
#include "scenarios/descriptions.h"

namespace ksweep::scenarios {
namespace {

at::Tensor skew(const at::Tensor& lower) { return lower.sub(lower.mT()); }

/// Scaling and squaring around a Taylor series, in plain products that autograd differentiates.
/// It shares no code with any impl, so it can fault them even in float64.
at::Tensor reference_exponential(const at::Tensor& matrices) {
  // At a norm of 1/4, the terms past the twelfth power are below 1e-17.
  const auto norm = matrices.detach().abs().sum(1).max().item<double>();
  const int squarings = static_cast<int>(std::ceil(std::log2(std::max(4 * norm, 1.0))));
  const at::Tensor a = matrices.mul(std::ldexp(1.0, -squarings));
  const at::Tensor a2 = a.bmm(a);
  const at::Tensor a3 = a2.bmm(a);
  const at::Tensor identity = at::eye(a.size(1), a.options());
  const auto coefficient = [](int power) { return 1 / std::tgamma(power + 1); };

  // Horner's rule in a^3 (Paterson and Stockmeyer 1973).
  at::Tensor sum = a3.mul(coefficient(12));
  for (int power = 9; power >= 0; power -= 3) {
    sum = sum.add(a2, coefficient(power + 2))
              .add_(a, coefficient(power + 1))
              .add_(identity, coefficient(power));
    if (power > 0) sum = sum.bmm(a3);
  }
  for (int i = 0; i < squarings; ++i) sum = sum.bmm(sum);
  return sum;
}

/// The peer to beat: what a user can write in ten lines of PyTorch. It is Taylor's series of degree
/// 16 by Horner's rule in a^4, with as many squarings as the norm of a^4 calls for.
at::Tensor plain_exponential(const at::Tensor& matrices) {
  const at::Tensor square = matrices.bmm(matrices);
  std::array powers{at::eye(matrices.size(1), matrices.options()), matrices, square,
                    square.bmm(matrices), square.bmm(square)};
  const double norm = std::pow(powers[4].detach().abs().sum(1).max().item<double>(), 0.25);
  const double limit = matrices.scalar_type() == at::kFloat ? 2.4 : 0.78;
  const int squarings = static_cast<int>(std::ceil(std::log2(std::max(norm / limit, 1.0))));
  for (int i = 1; i <= 4; ++i) powers.at(i) = powers.at(i).mul(std::ldexp(1.0, -i * squarings));
  at::Tensor sum = powers[4].mul(1 / std::tgamma(17));
  for (int first = 12; first >= 0; first -= 4) {
    for (int i = 3; i >= 0; --i) sum = sum.add(powers.at(i), 1 / std::tgamma(first + i + 1));
    if (first > 0) sum = sum.bmm(powers[4]);
  }
  for (int i = 0; i < squarings; ++i) sum = sum.bmm(sum);
  return sum;
}

/// How far an exponential of L - L^T, or its reference in float64, strays, in roundings. Squarings
/// double the error, and the reference takes their number from the 1-norm.
double error_growth(const at::Tensor& lower) {
  return 8 + (1.6 * static_cast<double>(lower.size(1)));
}

/// The same for ATen's. `error` reports the actual loss.
double atens_error_growth(const at::Tensor& lower) {
  // Large matrices fare worse. In the sweep that Anton Obukhov published with torch-householder,
  // a Tesla P100 lost 0.07 of orthogonality at d = 4096 in float32.
  const double usual_norm = 0.8 * static_cast<double>(lower.size(1));
  const double growth = error_growth(lower) + (usual_norm * usual_norm / 64);
  if (lower.size(0) > 1 || lower.size(1) > 8) return growth;

  // A lone matrix of small norm gets a polynomial that is off by about 6e-4 norm^5 (PyTorch 2.11),
  // and so by five times 6e-4 norm^4 in its gradient.
  const bool single = lower.scalar_type() == at::kFloat;
  const auto norm = skew(lower).abs().sum(1).max().item<double>();
  if (norm > (single ? 0.59 : 0.05)) return growth;
  return growth + (3e-3 * std::pow(norm, 4) / (8 * (single ? 0x1p-23 : 0x1p-52)));
}

}  // namespace

Workload skew_exponential(const Exponential& exponential, const Params& params, Inputs& inputs,
                          std::int64_t columns) {
  const std::int64_t d = params.size("d");
  const at::Tensor lower = inputs.normal({params.size("b"), d, d}).tril_(-1);
  const auto of_skew = [columns](const Exponential& function) {
    return [function, columns](const Tensors& in) {
      return function(skew(in[0])).narrow(2, 0, columns);
    };
  };
  return {
      .run = of_skew(exponential),
      .inputs = {lower},
      .loss = absolute_sum,
      .reference = of_skew(reference_exponential),
      .tolerance = {.growth = error_growth(lower),
                    .magnitude = 1 / std::sqrt(static_cast<double>(d))},
      .error = orthogonality_error,
  };
}

Workload atens_skew_exponential(const Params& params, Inputs& inputs, std::int64_t columns) {
  Workload workload = skew_exponential(at::linalg_matrix_exp, params, inputs, columns);
  workload.tolerance.growth = atens_error_growth(workload.inputs[0]);
  return workload;
}

double orthogonality_error(const Tensors& outputs) {
  // Q^T Q is symmetric, so only the blocks from the diagonal on are formed.
  constexpr std::int64_t block = 256;
  std::vector<at::Tensor> largest;
  for (const at::Tensor& part : outputs.at(0).split(matrices_at_a_time(outputs[0]))) {
    const at::Tensor q = part.to(at::kDouble);
    for (std::int64_t j = 0; j < q.size(2); j += block) {
      const at::Tensor rows = q.slice(2, j, j + block).mT().bmm(q.slice(2, j));
      rows.diagonal(0, 1, 2).sub_(1);
      largest.push_back(rows.abs_().max());
    }
  }
  return at::stack(largest).max().item<double>();
}

at::Tensor absolute_sum(const Tensors& outputs) { return outputs.at(0).abs().sum(); }

Scenario matrix_exp() {
  auto scenario = describe_matrix_exp<Scenario>();
  scenario.prepare = [](const Params& params, Inputs& inputs) {
    const std::string impl = params.has("impl") ? params.text("impl") : "aten";
    const std::int64_t d = params.size("d");
    if (impl == "ksweep") return skew_exponential(kernels::matrix_exp, params, inputs, d);
    if (impl == "plain") return skew_exponential(plain_exponential, params, inputs, d);
    return atens_skew_exponential(params, inputs, d);
  };
  return scenario;
}

}  // namespace ksweep::scenarios
