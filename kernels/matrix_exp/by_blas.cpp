#include <ATen/ScalarOps.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/abs.h>
#include <ATen/ops/add.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/where.h>

#include <cmath>

#include "kernels/full_precision.h"
#include "kernels/matrix_exp/algorithm.h"
#include "kernels/matrix_exp/cpu/kernel.h"
#include "kernels/matrix_exp/devices.h"

namespace ksweep::kernels::exponential {
namespace {

/// The arithmetic of algorithm.h on a whole batch, in ATen's operators. A Scalar is b x 1 x 1, or
/// b x 1 x d along a diagonal.
class BlasAlgebra {
 public:
  using Scalar = at::Tensor;
  struct Matrix {
    at::Tensor rows;  ///< With those of its diagonal.
    at::Tensor n;     ///< Without them.
  };

  explicit BlasAlgebra(const Operands& operands) : of_(operands), d_(operands.a.size(1)) {
    // One allocation of them all would be mapped, and its pages faulted in, anew in each call.
    for (int i = 0; i < scratch_matrices(of_.direction.defined()); ++i)
      scratch_.push_back(
          matrix_in(of_.a.new_empty({of_.a.size(0), d_ + diagonal_rows, pitch_of(d_)})));
  }

  [[nodiscard]] Matrix scratch(int i) const { return scratch_.at(i); }
  [[nodiscard]] Matrix stage(int k, const Matrix& spare) const {
    return is_saved(k)
               ? matrix_in(of_.saved.narrow(1, k * (d_ + diagonal_rows), d_ + diagonal_rows))
               : spare;
  }
  [[nodiscard]] bool is_saved(int k) const { return k < of_.stages; }

  static Scalar choose(const Scalar& condition, const Scalar& chosen, const Scalar& other) {
    return at::where(condition, chosen, other);
  }

  static void load(const Matrix& out, const at::Tensor& from) { out.n.copy_(from); }
  void store(const Matrix& a) const { of_.result.copy_(a.n); }
  void store_squared(const Matrix& x) const {
    store(x);
    diagonal_of(of_.result).copy_(row(x, 0));
  }

  /// It is called only while the last scratch matrix is free.
  [[nodiscard]] Scalar norm(const Matrix& a, double weight) const {
    at::Tensor spare = scratch_.back().n;
    return at::abs_out(spare, a.n).mul_(weight).sum(1, true).amax(2, true);
  }

  static Halvings<Scalar> halvings(const Scalar& norm, double limit, double shrink) {
    // The difference of logarithms cannot overflow, as the quotient could.
    const Scalar count = norm.log2()
                             .sub_(std::log2(limit))
                             .div_(-std::log2(shrink))
                             .ceil_()
                             .nan_to_num_(0, 0, 0)
                             .clamp_min_(0);
    return {count, count.neg().exp2_()};
  }

  void agree_on(Halvings<Scalar>& halvings) const {
    if (of_.stages == 0) return;
    const at::Tensor kept = of_.saved.narrow(1, -1, 1).narrow(2, 0, 2);
    if (of_.direction.defined()) {
      halvings = {kept.narrow(2, 0, 1), kept.narrow(2, 1, 1)};
    } else {
      kept.copy_(at::cat({halvings.count, halvings.factor}, 2));
    }
  }

  int most(const Scalar& count) {
    const at::Tensor on_host = count.cpu();
    are_alike_ = on_host.min().item<int>() == on_host.max().item<int>();
    return on_host.max().item<int>();
  }

  static void scale(const Matrix& a, const Scalar& factor) { a.n.mul_(factor); }

  /// Only `a`, or else `c` with an `r` of 1, may be `out`.
  static void combine(const Matrix& out, double p, const Matrix& a, double q, const Matrix& b) {
    at::Tensor target = out.n;
    if (p == 1) {
      at::add_out(target, a.n, b.n, q);
    } else {
      at::mul_out(target, a.n, at::native::wrapped_scalar_tensor(p)).add_(b.n, q);
    }
  }

  static void combine(const Matrix& out, double p, const Matrix& a, double q, const Matrix& b,
                      double r, const Matrix& c) {
    if (out.n.is_same(c.n)) {
      out.n.add_(b.n, q).add_(a.n, p);
    } else {
      combine(out, p, a, q, b);
      out.n.add_(c.n, r);
    }
  }

  static void multiply(const Matrix& out, const Matrix& a, const Matrix& b) {
    out.n.baddbmm_(a.n, b.n, 0);
  }
  static void multiply(const Matrix& out, const Matrix& a, const Matrix& b, const Matrix& c,
                       const Matrix& d) {
    out.n.baddbmm_(a.n, b.n, 0).baddbmm_(c.n, d.n);
  }

  static void multiply_add(const Matrix& out, const Matrix& sum, const auto&... factors) {
    multiply(out, factors...);
    out.n.add_(sum.n);
  }

  void square(const Matrix& out, const Matrix& x) const {
    times_diagonals(out, x, x).baddbmm_(x.n, x.n);
  }

  void derive_square(const Matrix& out, const Matrix& x, const Matrix& dx) const {
    times_diagonals(out, x, dx).baddbmm_(x.n, dx.n, 0.5, 0.5).baddbmm_(dx.n, x.n, 1, 0.5);
  }

  void set_diagonal(const Matrix& out, const Matrix& x, const auto& next) const {
    const Diagonal<Scalar> own = next({row(x, 0), row(x, 1)}, diagonal_of(out.n));
    row(out, 0).copy_(own.x);
    row(out, 1).copy_(own.less_one);
    diagonal_of(out.n).zero_();
  }

  void keep_finished(const Matrix& out, const Matrix& old, const Scalar& done) const {
    at::Tensor target = out.rows;
    if (!are_alike_) at::where_out(target, done, old.rows, out.rows);
  }

 private:
  [[nodiscard]] Matrix matrix_in(const at::Tensor& padded) const {
    const at::Tensor rows = padded.narrow(2, 0, d_);
    return {rows, rows.narrow(1, 0, d_)};
  }

  [[nodiscard]] at::Tensor row(const Matrix& x, Index which) const {
    return x.rows.narrow(1, d_ + which, 1);
  }
  static at::Tensor diagonal_of(const at::Tensor& matrices) {
    return matrices.diagonal(0, 1, 2).unsqueeze(1);
  }

  /// out_ij = (x_i + x_j) a_ij.
  [[nodiscard]] at::Tensor times_diagonals(const Matrix& out, const Matrix& x,
                                           const Matrix& a) const {
    at::Tensor target = out.n;
    return at::add_out(target, row(x, 0), row(x, 0).mT()).mul_(a.n);
  }

  const Operands& of_;
  Index d_;
  std::vector<Matrix> scratch_;
  bool are_alike_ = true;  ///< All the matrices need the same number of squarings.
};

template <typename T>
void run_batch(const Operands& operands) {
  BlasAlgebra algebra{operands};
  if (operands.direction.defined()) return exponentiate<T, true>(algebra, operands);
  exponentiate<T, false>(algebra, operands);
}

}  // namespace

void run_by_blas(const Operands& operands) {
  const FullPrecision full_precision;
  const auto run = operands.a.scalar_type() == at::kFloat ? run_batch<float> : run_batch<double>;
  if (!operands.a.is_cpu()) return run(operands);
  // One at a time, each matrix stays in the cache, and needs only its own squarings.
  for (Index i = 0; i < operands.a.size(0); ++i) {
    const auto part = [i](const at::Tensor& all) {
      return all.defined() ? all.narrow(0, i, 1) : all;
    };
    run({part(operands.a), part(operands.direction), part(operands.result), part(operands.saved),
         operands.stages});
  }
}

}  // namespace ksweep::kernels::exponential
