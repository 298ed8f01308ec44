#include "kernels/householder/paths.h"

#include <ATen/Parallel.h>

#include "kernels/householder/fused.h"
#include "kernels/householder/householder.h"
#include "kernels/householder/wy.h"

namespace ksweep::kernels {
namespace {

fused::Shape shape_of(const at::Tensor& vectors) {
  return {vectors.size(0), vectors.size(1), vectors.size(2), vectors.element_size()};
}

/// docs/householder.md has the sweep behind the CPU's thresholds.
bool fused_is_faster(const at::Tensor& vectors) {
  if (!fused_applies(vectors)) return false;
  if (!vectors.is_cpu()) return true;  // One launch, against a dozen for each panel.
  const fused::Shape shape = shape_of(vectors);
  // The fused kernels give a matrix one thread, and stream its reflectors for every four columns.
  return shape.r <= 16 ||
         shape.d * shape.r <= (shape.b < at::get_num_threads() ? 1 << 16 : 1 << 19);
}

/// Wider panels make better matrix products; narrower ones skip more zeros and round less.
std::int64_t choose_panel_width(std::int64_t rank) {
  if (rank <= 128) return 32;
  return rank <= 512 ? 64 : 96;
}

struct Operands {
  const at::Tensor& vectors;
  const at::Tensor& tau;
  const at::Tensor& z;
  at::Tensor q, dq, dvectors, dtau;
};

template <typename Element>
Matrices<Element> matrices(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  auto* const data = const_cast<Element*>(tensor.const_data_ptr<std::remove_const_t<Element>>());
  return {data, tensor.stride(0), tensor.dim() == 3 ? tensor.stride(1) : 0, tensor.stride(-1)};
}

template <typename T>
void run_fused_as(const Operands& of, Direction direction) {
  const fused::Shape shape = shape_of(of.vectors);
  const Problem<T> problem{shape.b,
                           shape.d,
                           shape.r,
                           matrices<const T>(of.vectors),
                           matrices<const T>(of.tau),
                           matrices<T>(of.z),
                           matrices<T>(of.q),
                           matrices<const T>(of.dq),
                           matrices<T>(of.dvectors),
                           matrices<T>(of.dtau)};
  if (of.vectors.is_cpu()) {
    fused::run_on_cpu(problem, direction);
  } else {
    fused::run_on_gpu(problem, direction, of.vectors.device());
  }
}

void run_fused(const Operands& operands, Direction direction) {
  TORCH_CHECK(fused_applies(operands.vectors), "the fused kernels do not take ",
              operands.vectors.sizes(), " on ", operands.vectors.device());
  (operands.vectors.scalar_type() == at::kFloat ? run_fused_as<float>
                                                : run_fused_as<double>)(operands, direction);
}

}  // namespace

bool fused_applies(const at::Tensor& vectors) {
  return vectors.is_cpu() ||
         (vectors.is_cuda() && fused::fits_gpu(shape_of(vectors), vectors.device()));
}

std::int64_t choose_path(const at::Tensor& vectors, std::int64_t wanted) {
  if (wanted == best_path && fused_is_faster(vectors)) return fused_path;
  return wanted == best_path || wanted == wy_path ? choose_panel_width(vectors.size(2)) : wanted;
}

Product forward(const at::Tensor& vectors, const at::Tensor& tau, std::int64_t path) {
  path = choose_path(vectors, path);
  if (path != fused_path && vectors.numel() > 0) {
    return wy::forward(vectors, tau, path);
  }
  const Product product{vectors.new_empty(vectors.sizes()),
                        vectors.new_empty({vectors.size(0), vectors.size(2), vectors.size(2)})};
  if (vectors.numel() > 0)
    run_fused({.vectors = vectors, .tau = tau, .z = product.z, .q = product.q}, Direction::forward);
  return product;
}

Gradients backward(const at::Tensor& dq, const at::Tensor& vectors, const at::Tensor& tau,
                   const at::Tensor& z, std::int64_t path) {
  path = choose_path(vectors, path);
  if (path != fused_path && vectors.numel() > 0) {
    return wy::backward(dq, vectors, tau, z, path);
  }
  const Gradients gradients{vectors.new_empty(vectors.sizes()), tau.new_empty(tau.sizes())};
  if (vectors.numel() > 0) {
    run_fused({.vectors = vectors,
               .tau = tau,
               .z = z,
               .dq = dq,
               .dvectors = gradients.vectors,
               .dtau = gradients.tau},
              Direction::backward);
  }
  return gradients;
}

}  // namespace ksweep::kernels
