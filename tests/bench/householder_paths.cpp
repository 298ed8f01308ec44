// The Householder scenario by each of our kernels, for `ksweep tune --over path`.

#include "kernels/householder/householder.h"
#include "kernels/householder/paths.h"
#include "scenarios/householder.h"

namespace {

using namespace ksweep;
using namespace ksweep::kernels;

const std::vector<std::pair<std::string, Index>> paths{{"chosen", best_path},
                                                       {"rows", rows_path},
                                                       {"matrices", matrices_path},
                                                       {"columns", columns_path},
                                                       {"registers", registers_path},
                                                       {"shared", shared_path},
                                                       {"streamed", streamed_path},
                                                       {"wy32", 32},
                                                       {"wy64", 64},
                                                       {"wy128", 128},
                                                       {"wy256", 256}};

Workload prepare(const Params& params, Inputs& inputs) {
  const Index path =
      std::ranges::find(paths, params.text("path"), &decltype(paths)::value_type::first)->second;
  const Shape shape{params.size("b"), params.size("d"), params.size("r"),
                    static_cast<Index>(c10::elementSize(params.dtype()))};
  if (!applies(path, shape, params.device())) throw Skip{"the path does not take this shape"};
  if (path == matrices_path && shape.d > 64)
    throw Skip{"one sum over so many rows rounds too much"};
  return scenarios::reflect(
      [path](const at::Tensor& vectors, const at::Tensor& tau) {
        return product_by(vectors, tau, path);
      },
      scenarios::Tau::left_out, params, inputs);
}

Scenario householder_paths() {
  Scenario scenario = scenarios::householder();
  scenario.name = "householder_paths";
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const auto& [name, path] : paths) names.push_back(name);
  scenario.axes.at(0) = choice_axis("path", names, "chosen is the operator's own choice");
  scenario.prepare = prepare;
  return scenario;
}

}  // namespace

KSWEEP_SCENARIOS(householder_paths())
