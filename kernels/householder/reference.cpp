#include <ATen/ops/eye.h>

#include "kernels/householder/arguments.h"
#include "kernels/householder/householder.h"

namespace ksweep::kernels {

at::Tensor reflect_sequentially(const at::Tensor& vectors, const at::Tensor& tau) {
  check_arguments(vectors, tau);
  const at::Tensor identity = at::eye(vectors.size(1), vectors.size(2), vectors.options());
  const std::vector<at::Tensor> columns = vectors.tril(-1).add(identity).split(1, 2);
  const std::vector<at::Tensor> factors = tau_or_default(vectors, tau).unsqueeze(1).split(1, 2);
  at::Tensor product = identity.expand(vectors.sizes()).contiguous();
  for (std::int64_t i = vectors.size(2); i-- > 0;) {
    const at::Tensor& v = columns[i];
    product = product.baddbmm(v, v.mT().bmm(product).mul(factors[i]), 1, -1);
  }
  return product;
}

}  // namespace ksweep::kernels
