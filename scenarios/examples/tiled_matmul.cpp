// A matrix product on the CPU, with four parameters to tune. docs/reference/tuning.md has the
// command.

#include <ATen/ops/zeros.h>
#include <ksweep/scenario.h>

#include <algorithm>
#include <map>

namespace {

struct Tiles {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

/// Adds the product of one tile of a and one of b to c, `unroll` rows of b at a time.
template <int unroll>
void add_tile(const float* a, const float* b, float* __restrict c, std::int64_t n, Tiles size) {
  for (std::int64_t i = 0; i < size.rows; ++i) {
    std::int64_t k = 0;
    for (; k + unroll <= size.depth; k += unroll) {
      for (std::int64_t j = 0; j < size.columns; ++j) {
        float sum = c[(i * n) + j];
        for (int u = 0; u < unroll; ++u) sum += a[(i * n) + k + u] * b[((k + u) * n) + j];
        c[(i * n) + j] = sum;
      }
    }
    if constexpr (unroll > 1)
      add_tile<1>(a + (i * n) + k, b + (k * n), c + (i * n), n, {1, size.depth - k, size.columns});
  }
}

template <int unroll>
at::Tensor multiply(const ksweep::Tensors& in, Tiles tiles) {
  const std::int64_t n = in[0].size(0);
  at::Tensor product = at::zeros({n, n}, in[0].options());
  const auto* const a = in[0].const_data_ptr<float>();
  const auto* const b = in[1].const_data_ptr<float>();
  auto* const c = product.mutable_data_ptr<float>();
  for (std::int64_t i = 0; i < n; i += tiles.rows) {
    for (std::int64_t k = 0; k < n; k += tiles.depth) {
      for (std::int64_t j = 0; j < n; j += tiles.columns) {
        add_tile<unroll>(a + (i * n) + k, b + (k * n) + j, c + (i * n) + j, n,
                         {std::min(tiles.rows, n - i), std::min(tiles.depth, n - k),
                          std::min(tiles.columns, n - j)});
      }
    }
  }
  return product;
}

ksweep::Workload prepare(const ksweep::Params& params, ksweep::Inputs& inputs) {
  if (!params.device().is_cpu())
    throw ksweep::Skip{"it is a kernel for the CPU; pass --device cpu"};
  const std::map<std::int64_t, decltype(&multiply<1>)> kernels{
      {1, multiply<1>}, {2, multiply<2>}, {4, multiply<4>}, {8, multiply<8>}};
  if (!kernels.contains(params.size("unroll"))) throw ksweep::Skip{"unroll is 1, 2, 4 or 8"};
  const Tiles tiles{params.size("rows"), params.size("depth"), params.size("columns")};
  const std::int64_t n = params.size("n");
  return {
      .run = [tiles, kernel = kernels.at(params.size("unroll"))](
                 const ksweep::Tensors& in) { return kernel(in, tiles); },
      .inputs = {inputs.normal({n, n}), inputs.normal({n, n})},
      .reference = [](const ksweep::Tensors& in) { return in[0].mm(in[1]); },
  };
}

/// A larger tile need not take longer, so --prune may not infer along it.
ksweep::Axis parameter(const char* name, const std::vector<std::int64_t>& values) {
  ksweep::Axis axis = ksweep::size_axis(name, values);
  axis.monotone = false;
  return axis;
}

}  // namespace

KSWEEP_SCENARIOS(ksweep::Scenario{
    .name = "tiled_matmul",
    .axes = {ksweep::size_axis("n", {32, 128}), parameter("rows", {1, 4, 16, 64}),
             parameter("depth", {4, 8, 32, 128}), parameter("columns", {8, 32, 64, 256}),
             parameter("unroll", {1, 2, 4, 8})},
    .prepare = prepare,
})
