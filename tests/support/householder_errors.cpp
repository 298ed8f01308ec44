#include "tests/support/householder_errors.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

namespace ksweep::testing {
namespace {

using kernels::Index;
using Numbers = std::vector<double>;

/// One matrix, column by column, keeping every intermediate for backward.
struct Reference {
  Index d;
  Index r;
  const double* a;
  const double* tau;

  [[nodiscard]] double v(Index row, Index i) const {
    return row > i ? a[(row * r) + i] : static_cast<double>(row == i);
  }

  [[nodiscard]] double dot(Index i, const Numbers& x) const {
    double sum = 0;
    for (Index row = 0; row < d; ++row) sum += v(row, i) * x[row];
    return sum;
  }

  [[nodiscard]] Numbers reflected(Index i, Numbers x) const {
    const double step = tau[i] * dot(i, x);
    for (Index row = 0; row < d; ++row) x[row] -= step * v(row, i);
    return x;
  }

  void add_column(Index j, bool has_tau, const double* dq, double* q, double* dv,
                  double* dtau) const {
    std::vector<Numbers> x(j + 2, Numbers(d));
    x[j + 1][j] = 1;
    for (Index i = j; i >= 0; --i) x[i] = reflected(i, x[i + 1]);
    Numbers g(d);
    for (Index row = 0; row < d; ++row) {
      q[(row * r) + j] = x[0][row];
      g[row] = dq[(row * r) + j];
    }
    for (Index i = 0; i <= j; g = reflected(i++, g)) {
      const double z = dot(i, x[i + 1]);
      const double y = dot(i, g);
      dtau[i] -= y * z;
      const double through_tau = has_tau ? 0 : tau[i] * y * z;
      for (Index row = i + 1; row < d; ++row)
        dv[(row * r) + i] -=
            tau[i] * ((z * g[row]) + (y * x[i + 1][row]) - (through_tau * v(row, i)));
    }
  }
};

struct Arguments {
  Numbers a, tau, dq;
};

/// All but a tau that is not given are exact in float32.
Arguments draw_arguments(const HouseholderCase& given) {
  const auto [b, d, r, has_tau, column_major, common] = given;
  std::mt19937 engine(b + d + r);
  const auto draw = [&engine] { return static_cast<float>(std::normal_distribution{}(engine)); };
  Arguments drawn{Numbers(b * d * r), Numbers(b * r, 1), Numbers(b * d * r)};
  double of_row = 0;
  for (Index n = 0; n < b * d * r; ++n) {
    if (n % r == 0) of_row = common * draw();
    const bool below = n / r % d > n % r;
    drawn.a[n] = below ? static_cast<float>(of_row + draw()) : NAN;
    drawn.dq[n] = draw();
    if (below) drawn.tau[(n / (d * r) * r) + (n % r)] += drawn.a[n] * drawn.a[n];
  }
  for (double& factor : drawn.tau) factor = has_tau ? static_cast<float>(2 / factor) : 2 / factor;
  if (has_tau) drawn.tau.back() = 0;
  return drawn;
}

template <typename T>
double distance(const std::vector<T>& actual, const Numbers& wanted) {
  const double scale = std::max({1.0, std::ranges::max(wanted), -std::ranges::min(wanted)});
  double worst = 0;
  for (std::size_t n = 0; n < wanted.size(); ++n) {
    if (std::isnan(actual[n])) return INFINITY;
    worst = std::max(worst, std::abs(actual[n] - wanted[n]) / scale);
  }
  return worst;
}

}  // namespace

template <typename T>
HouseholderErrors errors_of(const HouseholderKernel<T>& kernel, const HouseholderCase& given) {
  const auto [b, d, r, has_tau, column_major, common] = given;
  const auto [a, tau, dq] = draw_arguments(given);
  Numbers wanted_q(a.size()), wanted_dv(a.size()), wanted_dtau(tau.size());
  for (Index n = 0; n < b * r; ++n) {
    const Index first = n / r * d * r;
    Reference{d, r, &a[first], &tau[n / r * r]}.add_column(
        n % r, has_tau, &dq[first], &wanted_q[first], &wanted_dv[first], &wanted_dtau[n / r * r]);
  }

  const Index row_stride = column_major ? 1 : r;
  const Index column_stride = column_major ? d : 1;
  std::vector<T> own_a(a.size()), own_dq(a.size());
  for (Index n = 0; n < b * d * r; ++n) {
    const Index place = (n / (d * r) * d * r) + (n / r % d * row_stride) + (n % r * column_stride);
    own_a[place] = static_cast<T>(a[n]);
    own_dq[place] = static_cast<T>(dq[n]);
  }
  const std::vector<T> own_tau(tau.begin(), tau.end());
  std::vector<T> saved(b * r * r, NAN), q(a.size(), NAN), dv(q), dtau(tau.size(), NAN);
  const kernels::Problem<T> problem{b,
                                    d,
                                    r,
                                    {own_a.data(), d * r, row_stride, column_stride},
                                    {has_tau ? own_tau.data() : nullptr, r, 0, 1},
                                    {saved.data(), r * r, r, 1},
                                    {q.data(), d * r, r, 1},
                                    {own_dq.data(), d * r, row_stride, column_stride},
                                    {dv.data(), d * r, r, 1},
                                    {has_tau ? dtau.data() : nullptr, r, 0, 1}};
  kernel(problem, kernels::Direction::forward);
  kernel(problem, kernels::Direction::backward);
  const double of_q = distance(q, wanted_q);
  return {of_q,
          std::max({of_q, distance(dv, wanted_dv), has_tau ? distance(dtau, wanted_dtau) : 0})};
}

template HouseholderErrors errors_of(const HouseholderKernel<float>&, const HouseholderCase&);
template HouseholderErrors errors_of(const HouseholderKernel<double>&, const HouseholderCase&);

}  // namespace ksweep::testing
