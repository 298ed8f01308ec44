#include "kernels/matrix_exp/paths.h"

#include "kernels/machine.h"
#include "kernels/matrix_exp/cpu/kernel.h"
#include "kernels/matrix_exp/cuda/plan.h"
#include "kernels/matrix_exp/devices.h"

namespace ksweep::kernels::exponential {
namespace {

/// Backward squares a smaller matrix again in less time than the CPU takes to write and read it.
constexpr Index least_saved_size = 48;
/// Enough for a norm of some hundreds. Backward makes any later stages again.
constexpr int saved_stages = 10;

template <typename Element>
Matrices<Element> view_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  auto* const data = const_cast<Element*>(tensor.const_data_ptr<std::remove_const_t<Element>>());
  return {data, tensor.stride(0), tensor.stride(1), tensor.stride(2)};
}

/// Only `tiles` and `blas` save anything, and either can follow the other.
Path choose_path(const at::Tensor& a, bool saves) {
  if (a.is_cpu()) {
    const Path path = choose_cpu_path(a.size(0), a.size(1), a.element_size());
    return saves && path == Path::lanes ? Path::tiles : path;
  }
  for (const Path path : {Path::registers, Path::shared}) {
    if (!saves && applies(path, a)) return path;
  }
  return Path::blas;
}

template <typename T>
void run_fused(const Operands& of, Path path) {
  const Problem<T> problem{of.a.size(0),
                           of.a.size(1),
                           view_of<const T>(of.a),
                           view_of<const T>(of.direction),
                           view_of<T>(of.result),
                           view_of<T>(of.saved),
                           of.stages};
  of.a.is_cpu() ? run_on_cpu(problem, path) : run_on_gpu(problem, path, of.a.device());
}

void run(Operands operands, Path path) {
  const at::Tensor& a = operands.a;
  if (a.numel() == 0) return;
  TORCH_CHECK(applies(path, a) && (operands.stages == 0 || path == Path::best ||
                                   path == Path::tiles || path == Path::blas),
              "path ", static_cast<int>(path), " does not take ", a.sizes(), " on ", a.device());
  if (operands.stages > 0) {
    const at::Tensor& saved = operands.saved;
    operands.saved = saved.as_strided({a.size(0), saved.size(1), a.size(1)},
                                      {saved.stride(0), pitch_of(a.size(1)), 1});
  }
  if (path == Path::best) path = choose_path(a, operands.stages > 0);
  if (path == Path::blas) return run_by_blas(operands);
  (a.scalar_type() == at::kFloat ? run_fused<float> : run_fused<double>)(operands, path);
}

}  // namespace

bool applies(Path path, const at::Tensor& a) {
  if (path == Path::best || path == Path::blas) return true;
  if (a.is_cuda())
    return cuda::applies(path, a.size(-1), a.element_size(), describe_gpu(a.device()));
  return a.is_cpu() && (path == Path::lanes || path == Path::tiles);
}

int stages_to_save(const at::Tensor& a, Path path) {
  const bool can_save = path == Path::best || path == Path::tiles || path == Path::blas;
  const Index least = a.is_cuda() ? cuda::largest_in_block + 1 : least_saved_size;
  return can_save && a.sym_size(-1) >= least ? saved_stages : 0;
}

// Its last size is no less than `pitch_of`, which cannot take a symbolic size.
std::array<c10::SymInt, 3> saved_sizes(const at::Tensor& a, int stages) {
  const c10::SymInt d = a.sym_size(1);
  const c10::SymInt rows = stages == 0 ? c10::SymInt{0} : ((d + diagonal_rows) * stages) + 1;
  return {a.sym_size(0), rows, (d + 31) / 16 * 16};
}

at::Tensor forward(const at::Tensor& a, const at::Tensor& saved, int stages, Path path) {
  const at::Tensor result = a.new_empty(a.sizes());
  run({.a = a, .result = result, .saved = saved, .stages = stages}, path);
  return result;
}

// It is the derivative at A^T in the direction G, and so the transpose of that at A in G^T.
at::Tensor backward(const at::Tensor& gradient, const at::Tensor& a, const at::Tensor& saved,
                    int stages, Path path) {
  const at::Tensor result = a.new_empty(a.sizes());
  if (stages == 0) {
    run({.a = a.mT(), .direction = gradient, .result = result}, path);
  } else {
    run({a, gradient.mT(), result.mT(), saved, stages}, path);
  }
  return result;
}

}  // namespace ksweep::kernels::exponential
