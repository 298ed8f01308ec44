#include "kernels/householder/householder.h"
#include <ATen/ops/eye.h>
#include "kernels/householder/devices.h"
#include "kernels/householder/wy.h"
#include "scenarios/exponential.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_householder_product.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/randperm.h>
#include <ATen/ops/tensor.h>
#include <ATen/record_function.h>
#include <gmock/gmock.h>
#include <torch/csrc/autograd/autograd.h>

namespace ksweep::kernels {
namespace {

using Kernel = std::function<at::Tensor(const at::Tensor&, const at::Tensor&)>;

struct Answer {
  at::Tensor q, dvectors, dtau;
};

Kernel panels_of(std::int64_t width) {
  return [width](const at::Tensor& a, const at::Tensor& tau) { return blocked_wy(a, tau, width); };
}

Kernel by(Index path) {
  return [path](const at::Tensor& a, const at::Tensor& tau) { return product_by(a, tau, path); };
}

/// Each of the CPU's fused kernels, and WY in panels of that width.
std::vector<Kernel> every_path(std::int64_t width) {
  return {by(matrices_path), by(rows_path), by(columns_path), panels_of(width)};
}

Answer solve(const Kernel& kernel, const at::Tensor& vectors, const at::Tensor& tau,
             const at::Tensor& dq) {
  const at::Tensor a = vectors.detach().requires_grad_(true);
  if (!tau.defined()) {
    const at::Tensor q = kernel(a, tau);
    return {q.detach(), torch::autograd::grad({q}, {a}, {dq})[0], {}};
  }
  const at::Tensor t = tau.detach().requires_grad_(true);
  const at::Tensor q = kernel(a, t);
  const auto gradients = torch::autograd::grad({q}, {a, t}, {dq});
  return {q.detach(), gradients[0], gradients[1]};
}

/// The largest error over the largest element, which is NaN if either holds one.
double distance(const at::Tensor& actual, const at::Tensor& expected) {
  EXPECT_EQ(actual.sizes(), expected.sizes());
  return actual.sub(expected).abs().max().div(expected.abs().max().clamp_min(1)).item<double>();
}

void expect_same(const Answer& actual, const Answer& expected, double tolerance) {
  EXPECT_LT(distance(actual.q, expected.q), tolerance);
  EXPECT_LT(distance(actual.dvectors, expected.dvectors), tolerance);
  if (expected.dtau.defined()) {
    EXPECT_LT(distance(actual.dtau, expected.dtau), tolerance);
  }
}

at::Tensor values(const std::vector<double>& elements, at::IntArrayRef shape) {
  return at::tensor(elements, at::kDouble).view(shape);
}

at::Tensor reflecting_tau(const at::Tensor& a) {
  return a.tril(-1).square().sum(1).add(1).reciprocal().mul(2);
}

std::int64_t draw(std::int64_t least, std::int64_t most) {
  return at::randint(least, most + 1, {1}).item<std::int64_t>();
}

/// The same values in a random memory order, with random steps.
at::Tensor scattered(const at::Tensor& tensor) {
  const at::Tensor order = at::randperm(tensor.dim());
  std::vector<std::int64_t> strides(tensor.dim());
  std::int64_t extent = 1;
  for (std::int64_t i = 0; i < tensor.dim(); ++i) {
    const auto axis = order[i].item<std::int64_t>();
    strides[axis] = extent * draw(1, 3);
    extent = strides[axis] * tensor.size(axis);
  }
  const at::Tensor storage = at::empty({extent + 1}, tensor.options()).fill_(NAN);
  return storage.as_strided(tensor.sizes(), strides, 1).copy_(tensor);
}

class Householder : public ::testing::Test {
 protected:
  Householder() {
    at::manual_seed(5);
    at::set_num_threads(1);
  }
  const std::vector<Kernel> all{householder_product, by(matrices_path), by(rows_path),
                                by(columns_path),    panels_of(1),      reflect_sequentially};
};

TEST_F(Householder, GivesTheKnownGradientsEvenForSingularOrAbsentReflectors) {
  const at::Tensor a = values({1, 0, 1, 1, 0, 2}, {1, 3, 2});
  const at::Tensor ones = at::ones({1, 3, 2}, at::kDouble);
  for (const Kernel& kernel : all) {
    const Answer singular = solve(kernel, a, values({0.5, 0.4}, {1, 2}), ones);
    EXPECT_LT(distance(singular.dvectors, values({0, 0, -1.4, 0, 0, -0.4}, {1, 3, 2})), 1e-15);
    EXPECT_LT(distance(singular.dtau, values({-3.2, -2.0}, {1, 2})), 1e-15);
    const Answer absent = solve(kernel, a, values({0, 0.4}, {1, 2}), ones);
    EXPECT_LT(distance(absent.dvectors, values({0, 0, 0, 0, 0, -0.4}, {1, 3, 2})), 1e-15);
    EXPECT_LT(distance(absent.dtau, values({-3.2, -3.0}, {1, 2})), 1e-15);
  }
}

TEST_F(Householder, GivesTheKnownProductThroughAnyView) {
  const at::Tensor a = values({1, 0, 1, 1, 0, 1}, {1, 3, 2});
  for (const Kernel& kernel : all) {
    for (const at::Tensor& view : {a, a.mT().contiguous().mT(), scattered(a), scattered(a)}) {
      EXPECT_TRUE(
          kernel(view, values({1, 1}, {1, 2})).equal(values({0, 0, -1, 0, 0, -1}, {1, 3, 2})));
    }
  }
}

TEST_F(Householder, AgreesWithSequentialAndAtenOnRandomShapesAndStrides) {
  for (int trial = 0; trial < 150; ++trial) {
    const std::int64_t d = draw(1, 80);
    const std::int64_t r = std::array{std::int64_t{1}, d, draw(1, d)}.at(trial % 3);
    const at::Tensor a = at::randn({draw(1, 11), d, r}, at::kDouble);
    const at::Tensor tau = reflecting_tau(a);
    const at::Tensor dq = at::randn(a.sizes(), at::kDouble);
    const std::int64_t width = draw(0, r + 1);
    SCOPED_TRACE(c10::str(a.sizes(), " in panels of ", width));

    const Answer expected = solve(reflect_sequentially, a, tau, dq);
    expect_same(solve(at::linalg_householder_product, a, tau, dq), expected, 1e-12);
    const Answer without_tau =
        solve([](const at::Tensor& v,
                 const at::Tensor& /*none*/) { return reflect_sequentially(v, reflecting_tau(v)); },
              a, {}, dq);
    for (const auto& [type, tolerance] : {std::pair{at::kDouble, 1e-13}, {at::kFloat, 3e-5}}) {
      for (const Kernel& kernel : every_path(width)) {
        expect_same(solve(kernel, a.to(type), {}, dq.to(type)), without_tau, tolerance);
        expect_same(
            solve(kernel, scattered(a.to(type)), scattered(tau.to(type)), scattered(dq.to(type))),
            expected, tolerance);
      }
    }
  }
}

TEST_F(Householder, AgreesWithAtenOnBothSidesOfEachChangeOfPanelWidth) {
  for (const std::int64_t r : {32, 33, 128, 129, 512, 513}) {
    const at::Tensor a = at::randn({1, r + 2, r}, at::kDouble);
    const at::Tensor dq = at::randn(a.sizes(), at::kDouble);
    expect_same(solve(panels_of(0), a, reflecting_tau(a), dq),
                solve(at::linalg_householder_product, a, reflecting_tau(a), dq), 1e-12);
  }
}

TEST_F(Householder, ChoosesItsLanesByHowTheShapeFillsThem) {
  for (const int bytes : {16, 32, 64}) {
    EXPECT_EQ(choose_cpu_kernel({2048, 4, 4, 4}, bytes), matrices_path);
    EXPECT_EQ(choose_cpu_kernel({1, 4096, 1, 4}, bytes), rows_path);
    EXPECT_EQ(choose_cpu_kernel({1, 1024, 1024, 8}, bytes), columns_path);
  }
}

TEST_F(Householder, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const std::vector<std::int64_t>& shape :
       {std::vector<std::int64_t>{1, 300, 150}, {4, 2049, 33}, {203, 40, 7}, {3, 40000, 3}}) {
    const at::Tensor a = at::randn(shape);
    const at::Tensor dq = at::randn(shape);
    const Answer expected = solve(panels_of(0), a.to(at::kDouble), {}, dq.to(at::kDouble));
    for (const Index path : {matrices_path, rows_path, columns_path}) {
      at::set_num_threads(1);
      const Answer alone = solve(by(path), a, {}, dq);
      expect_same(alone, expected, 3e-5);
      at::set_num_threads(3);
      const Answer shared = solve(by(path), a, {}, dq);
      EXPECT_TRUE(shared.q.equal(alone.q) && shared.dvectors.equal(alone.dvectors)) << a.sizes();
    }
  }
}

TEST_F(Householder, HoldsWhereTheFactorsAreNoReflections) {
  // The product grows by many orders of magnitude, which would ruin a backward that undid it.
  const at::Tensor a = at::randn({2, 40, 40}, at::kDouble);
  const at::Tensor tau = at::randn({2, 40}, at::kDouble);
  const at::Tensor dq = at::randn(a.sizes(), at::kDouble);
  for (const Kernel& kernel : every_path(8)) {
    expect_same(solve(kernel, a, tau, dq), solve(reflect_sequentially, a, tau, dq), 1e-10);
  }
}

TEST_F(Householder, MatchesFiniteDifferences) {
  const at::Tensor a = at::randn({2, 7, 5}, at::kDouble);
  const at::Tensor tau = at::rand({2, 5}, at::kDouble);
  tau[0][2].zero_();
  const at::Tensor dq = at::randn(a.sizes(), at::kDouble);
  const Answer answer = solve(panels_of(2), a, tau, dq);
  for (const auto& [input, gradient] : {std::pair{a, answer.dvectors}, {tau, answer.dtau}}) {
    for (std::int64_t i = 0; i < input.numel(); ++i) {
      const auto loss_after = [&, element = input.view(-1)[i]](double step) {
        element.add_(step);
        const auto loss = blocked_wy(a, tau, 2).mul(dq).sum().item<double>();
        element.sub_(step);
        return loss;
      };
      EXPECT_NEAR(gradient.reshape(-1)[i].item<double>(),
                  (loss_after(1e-5) - loss_after(-1e-5)) / 2e-5, 1e-7);
    }
  }
}

TEST_F(Householder, StaysOrthogonalWithNearlyParallelReflectors) {
  const at::Tensor a = at::randn({1, 512, 1}).mul(100).add(at::randn({1, 512, 512}));
  const auto error = [](const at::Tensor& q) {
    return distance(q[0].to(at::kDouble).t().mm(q[0].to(at::kDouble)), at::eye(512, at::kDouble));
  };
  EXPECT_LT(error(blocked_wy(a, reflecting_tau(a))), 3e-5);
  EXPECT_LT(error(fused_reflections(a, reflecting_tau(a))), 3e-6);
  EXPECT_LT(error(householder_product(a)), 3e-6);
  EXPECT_LT(error(householder_product(a.to(at::kDouble))), 6e-15);
}

TEST_F(Householder, ReadsOnlyTheStrictLowerTriangleAndKeepsMatricesApart) {
  for (const std::int64_t d : {9, 300}) {
    const at::Tensor a = at::randn({19, d, 6});
    const at::Tensor tau = reflecting_tau(a);
    const at::Tensor poisoned = a.masked_fill(at::ones({d, 6}, at::kBool).triu(), NAN);
    poisoned[1][8][0].fill_(NAN);
    for (const Kernel& kernel : every_path(4)) {
      const Answer clean = solve(kernel, a, tau, a);
      const Answer dirty = solve(kernel, poisoned, tau, a);
      for (const auto part : {&Answer::q, &Answer::dvectors, &Answer::dtau}) {
        EXPECT_TRUE((dirty.*part)[1].isnan().any().item<bool>());
        (dirty.*part)[1].copy_((clean.*part)[1]);
        EXPECT_TRUE((dirty.*part).equal(clean.*part));
      }
    }
  }
}

TEST_F(Householder, TakesEmptyBatchesAndNoReflectors) {
  for (const std::vector<std::int64_t>& shape : {std::vector<std::int64_t>{0, 40, 40}, {2, 3, 0}}) {
    const Answer answer = solve(householder_product, at::empty(shape),
                                at::empty({shape[0], shape[2]}), at::empty(shape));
    EXPECT_EQ(answer.q.sizes(), at::IntArrayRef{shape});
    EXPECT_EQ(answer.dvectors.sizes(), at::IntArrayRef{shape});
    EXPECT_EQ(answer.dtau.sizes(), (at::IntArrayRef{shape[0], shape[2]}));
  }
}

TEST_F(Householder, RefusesWhatItCannotDo) {
  EXPECT_THROW(blocked_wy(at::ones({1, 2, 3}), at::ones({1, 3})), c10::Error);
  EXPECT_THROW(blocked_wy(at::ones({1, 3, 2}), at::ones({1, 3})), c10::Error);
  EXPECT_THROW(blocked_wy(at::ones({1, 3, 2}, at::kComplexFloat), at::ones({1, 2})), c10::Error);
  EXPECT_THROW(blocked_wy(at::ones({1, 3, 2}, at::kHalf), at::ones({1, 2}, at::kHalf)), c10::Error);
}

/// Includes those that ATen's operators dispatch themselves, which is where a loop would hide.
std::map<std::string, int> count_operations(std::int64_t batch, std::int64_t d, std::int64_t r) {
  static thread_local std::map<std::string, int> counts;
  const at::Tensor a = at::randn({batch, d, r});
  const at::Tensor tau = reflecting_tau(a);
  counts.clear();
  const at::CallbackHandle handle = at::addThreadLocalCallback(at::RecordFunctionCallback{
      [](const at::RecordFunction& operation) -> std::unique_ptr<at::ObserverContext> {
        ++counts[operation.name()];
        return nullptr;
      }});
  solve(panels_of(0), a, tau, a);
  at::removeCallback(handle);
  return counts;
}

TEST_F(Householder, DispatchesAsOftenForAThousandMatricesAsForTwo) {
  for (const auto& [d, r] : {std::pair{4, 4}, {500, 1}, {48, 16}, {80, 70}}) {
    EXPECT_GT(count_operations(2, d, r).at("aten::bmm"), 0);
    EXPECT_THAT(count_operations(2, d, r), ::testing::ContainerEq(count_operations(1024, d, r)));
  }
}

TEST_F(Householder, RunsOnMetaTensorsSoItNeverReadsTheHost) {
  const at::Tensor a = at::empty({3, 100, 70}, at::kMeta);
  const at::Tensor tau = at::empty({3, 70}, at::kMeta);
  const Product product = wy::forward(a, tau, 16);
  EXPECT_EQ(wy::backward(product.q, a, tau, product.saved, 16).tau.sizes(), tau.sizes());
  for (const Kernel& kernel : all) {
    const Answer answer = solve(kernel, a, at::empty({3, 70}, at::kMeta), a);
    EXPECT_TRUE(answer.q.is_meta() && answer.dvectors.is_meta() && answer.dtau.is_meta());
    EXPECT_EQ(answer.dvectors.sizes(), a.sizes());
  }
}

TEST(OrthogonalityError, SeesEveryBlockAndNan) {
  const at::Tensor q = at::eye(600).unsqueeze(0);
  EXPECT_EQ(scenarios::orthogonality_error({q}), 0);
  q[0][599][300].fill_(0.125);
  EXPECT_EQ(scenarios::orthogonality_error({q}), 0.125);
  q[0][599][599].fill_(NAN);
  EXPECT_TRUE(std::isnan(scenarios::orthogonality_error({q})));
}

}  // namespace
}  // namespace ksweep::kernels
