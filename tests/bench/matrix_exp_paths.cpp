// The matrix_exp scenario by each of our paths, for `ksweep tune --over path`.

#include <ATen/ops/empty.h>

#include "kernels/matrix_exp/matrix_exp.h"
#include "kernels/matrix_exp/paths.h"
#include "scenarios/exponential.h"

namespace {

using namespace ksweep;
using kernels::exponential::Path;

/// In the order of Path.
const std::vector<std::string> names{"chosen", "lanes", "tiles", "blas", "registers", "shared"};

Workload prepare(const Params& params, Inputs& inputs) {
  const auto path =
      static_cast<Path>(std::ranges::find(names, params.text("path")) - names.begin());
  const std::int64_t d = params.size("d");
  const at::Tensor shape = at::empty({0, d, d}, at::device(params.device()).dtype(params.dtype()));
  if (!applies(path, shape)) throw Skip{"the path does not take this shape"};
  if (path == Path::lanes && d > 32) throw Skip{"its matrices would not stay in the cache"};
  return scenarios::skew_exponential(
      [path](const at::Tensor& a) { return kernels::matrix_exp_by(a, path); }, params, inputs, d);
}

Scenario matrix_exp_paths() {
  Scenario scenario = scenarios::matrix_exp();
  scenario.name = "matrix_exp_paths";
  scenario.axes.at(0) = choice_axis("path", names, "chosen is the operator's own choice");
  scenario.prepare = prepare;
  return scenario;
}

}  // namespace

KSWEEP_SCENARIOS(matrix_exp_paths())
