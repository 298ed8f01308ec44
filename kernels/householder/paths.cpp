#include "kernels/householder/paths.h"

#include "kernels/householder/arguments.h"
#include "kernels/householder/devices.h"
#include "kernels/householder/wy.h"

namespace ksweep::kernels {
namespace {

Shape shape_of(const at::Tensor& vectors) {
  return {vectors.size(0), vectors.size(1), vectors.size(2), vectors.element_size()};
}

struct Operands {
  const at::Tensor& vectors;
  const at::Tensor& tau;
  const at::Tensor& saved;
  at::Tensor q, dq, dvectors, dtau;
};

template <typename Element>
Matrices<Element> matrices(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  auto* const data = const_cast<Element*>(tensor.const_data_ptr<std::remove_const_t<Element>>());
  return {data, tensor.stride(0), tensor.dim() == 3 ? tensor.stride(1) : 0, tensor.stride(-1)};
}

template <typename T>
bool run_as(const Operands& of, Direction direction, Index path) {
  bool needs_shrinking = false;
  const Shape shape = shape_of(of.vectors);
  const Problem<T> problem{shape.b,
                           shape.d,
                           shape.r,
                           matrices<const T>(of.vectors),
                           matrices<const T>(of.tau),
                           matrices<T>(of.saved),
                           matrices<T>(of.q),
                           matrices<const T>(of.dq),
                           matrices<T>(of.dvectors),
                           matrices<T>(of.dtau),
                           nullptr,
                           &needs_shrinking};
  if (of.vectors.is_cpu()) {
    run_on_cpu(problem, direction, path);
  } else {
    run_on_gpu(problem, direction, path, of.vectors.device());
  }
  return !needs_shrinking;
}

/// False if the results are void, since a reflector must first be shrunk.
bool run(const Operands& operands, Direction direction, Index path) {
  return operands.vectors.numel() == 0 ||
         (operands.vectors.scalar_type() == at::kFloat ? run_as<float>
                                                       : run_as<double>)(operands, direction, path);
}

bool is_left_to_aten(const at::Tensor& vectors, Index path) {
  return path > 0 && !vectors.is_cuda() && vectors.numel() > 0;
}

}  // namespace

bool applies(Index path, const Shape& shape, c10::Device device) {
  if (device.is_cuda()) return cuda::applies(path, shape, describe_gpu(device));
  return path >= best_path || path == wy_path || (device.is_cpu() && path >= columns_path);
}

Index choose_path(const at::Tensor& vectors, Index wanted) {
  if (vectors.numel() == 0) return 1;
  const Shape shape = shape_of(vectors);
  TORCH_CHECK(applies(wanted, shape, vectors.device()), "path ", wanted, " does not take ",
              vectors.sizes(), " on ", vectors.device());
  if (vectors.is_cuda()) return cuda::choose_path(wanted, shape, describe_gpu(vectors.device()));
  if (vectors.is_cpu() && (wanted == best_path || wanted == fused_path))
    return choose_cpu_kernel(shape, vector_bytes());
  return wanted == best_path || wanted == wy_path ? wy::choose_panel_width(shape.r) : wanted;
}

Product forward(const at::Tensor& vectors, const at::Tensor& tau, Index path) {
  path = choose_path(vectors, path);
  const auto shrunk = [&] {
    return tau.defined() ? vectors : vectors.mul(shrink_factors(vectors));
  };
  if (is_left_to_aten(vectors, path)) return wy::forward(shrunk(), tau, path);
  const Product product{vectors.new_empty(vectors.sizes()),
                        vectors.new_empty({vectors.size(0), vectors.size(2), vectors.size(2)})};
  const auto run_on = [&](const at::Tensor& v) {
    return run({.vectors = v, .tau = tau, .saved = product.saved, .q = product.q},
               Direction::forward, path);
  };
  if (!run_on(vectors)) run_on(shrunk());
  return product;
}

Gradients backward(const at::Tensor& dq, const at::Tensor& vectors, const at::Tensor& tau,
                   const at::Tensor& saved, Index path) {
  path = choose_path(vectors, path);
  Gradients gradients;
  const auto run_on = [&](const at::Tensor& v) {
    if (is_left_to_aten(v, path)) {
      gradients = wy::backward(dq, v, tau, saved, path);
      return true;
    }
    gradients = {v.new_empty(v.sizes()), tau.defined() ? tau.new_empty(tau.sizes()) : tau};
    return run({.vectors = v,
                .tau = tau,
                .saved = saved.contiguous(),
                .dq = dq,
                .dvectors = gradients.vectors,
                .dtau = gradients.tau},
               Direction::backward, path);
  };
  // As in forward, whose Z is that of the shrunk reflectors.
  const bool may_be_as_given = tau.defined() || !is_left_to_aten(vectors, path);
  if (may_be_as_given && run_on(vectors)) return gradients;
  const at::Tensor factors = shrink_factors(vectors);
  run_on(vectors.mul(factors));
  gradients.vectors.mul_(factors);
  return gradients;
}

}  // namespace ksweep::kernels
