// Shapes of operators whose meta kernels exist only in PyTorch's Python half.

#include <ATen/ops/empty_like.h>
#include <torch/library.h>

namespace {

at::Tensor solve_triangular(const at::Tensor& matrix, const at::Tensor& right, bool /*upper*/,
                            bool left, bool /*unitriangular*/) {
  TORCH_CHECK(matrix.is_meta() && right.is_meta() && matrix.size(-1) == right.size(left ? -2 : -1));
  return at::empty_like(right);
}

at::Tensor& abs_into(const at::Tensor& input, at::Tensor& output) {
  output.resize_(input.sizes());
  return output;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, Meta, library) {
  library.impl("linalg_solve_triangular", solve_triangular);
  library.impl("abs.out", abs_into);
}
