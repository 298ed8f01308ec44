#include "harness/worker/indices.h"

#include <ATen/ops/linalg_vector_norm.h>

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

/// A way in which `gather` could apply indices.
struct Layout {
  at::Tensor table;
  std::int64_t dim = 0;
  std::vector<std::int64_t> shape;  ///< Of the indices.
};

std::vector<Layout> layouts(const at::Tensor& table, at::IntArrayRef shape) {
  std::vector<Layout> found;
  for (std::size_t dim = 0; dim < table.sizes().size() && dim <= shape.size(); ++dim) {
    if (shape.slice(0, dim) != table.sizes().slice(0, dim)) break;
    const at::IntArrayRef after = table.sizes().slice(dim + 1);
    Layout flat{.dim = static_cast<std::int64_t>(dim), .shape = shape.slice(0, dim).vec()};
    flat.shape.push_back(-1);
    if (shape.slice(dim) == after ||
        (shape.size() == table.sizes().size() && shape.slice(dim + 1) == after))
      append(found.emplace_back(table, flat.dim, flat.shape).shape, after);
    // Places in the last dimensions together, as pooling gives.
    if (!after.empty()) found.emplace_back(table.flatten(flat.dim), flat.dim, flat.shape);
  }
  return found;
}

/// Whether these values are also returned, or are the largest or the smallest in order.
bool is_selection(const at::Tensor& picked, const Layout& layout, const at::Tensor& expected,
                  const Tensors& outputs) {
  const auto is_returned = [&](const at::Tensor& output) {
    return !output.is_complex() && !output.is_same(expected) && output.numel() == picked.numel() &&
           output.detach().reshape(picked.sizes()).to(at::kDouble).equal(picked);
  };
  const std::int64_t count = picked.size(layout.dim);
  const auto are_extremes = [&](bool largest) {
    return std::get<0>(layout.table.topk(count, layout.dim, largest)).equal(picked);
  };
  return std::ranges::any_of(outputs, is_returned) ||
         (count <= layout.table.size(layout.dim) && (are_extremes(true) || are_extremes(false)));
}

at::Tensor repeated(const at::Tensor& indices, std::int64_t dim) {
  const auto [ordered, order] = indices.sort(std::optional{true}, dim);
  return indices.new_zeros(indices.sizes(), at::kBool)
      .scatter_(dim, order.narrow(dim, 1, indices.size(dim) - 1), ordered.diff(1, dim).eq(0));
}

bool holds_indices(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kLong || tensor.scalar_type() == at::kInt;
}

}  // namespace

std::optional<std::pair<at::Tensor, at::Tensor>> selected_values(const at::Tensor& actual,
                                                                 const at::Tensor& expected,
                                                                 const Tensors& inputs,
                                                                 const Tensors& outputs) {
  if (!holds_indices(actual) || !holds_indices(expected) || actual.sizes() != expected.sizes() ||
      expected.numel() == 0 || expected.min().item<std::int64_t>() < 0)
    return std::nullopt;
  for (const at::Tensor& source : inputs) {
    if (source.is_complex() || !is_plain(source)) continue;
    for (const Layout& layout : layouts(source.detach().to(at::kDouble), expected.sizes())) {
      const auto& [table, dim, shape] = layout;
      const at::Tensor got = actual.to(table.device(), at::kLong).reshape(shape);
      const at::Tensor want = expected.to(table.device(), at::kLong).reshape(shape);
      if (want.max().item<std::int64_t>() >= table.size(dim)) continue;
      const at::Tensor picked = table.gather(dim, want);
      if (!is_selection(picked, layout, expected, outputs)) continue;
      const at::Tensor possible = got.clamp(0, table.size(dim) - 1);
      const at::Tensor invalid = possible.ne(got);
      if (!repeated(want, dim).any().item<bool>()) invalid.logical_or_(repeated(got, dim));
      return std::pair{
          table.gather(dim, possible).masked_fill_(invalid, NAN).reshape(actual.sizes()),
          picked.reshape(actual.sizes())};
    }
  }
  return std::nullopt;
}

at::Tensor align_signs(const at::Tensor& actual, const at::Tensor& expected, double within,
                       protocol::Signs& seen) {
  if (!is_plain(actual) || !is_plain(expected) || !is_inexact(actual) || actual.dim() < 2 ||
      actual.sizes() != expected.sizes())
    return actual;
  const at::Tensor got = actual.detach().to(widest(actual));
  const at::Tensor want = expected.detach().to(got);
  const at::Tensor products = want.mul(got.conj());
  const at::Tensor columns = products.sum(-2, /*keepdim=*/true);
  const at::Tensor rows = products.sum(-1, /*keepdim=*/true);
  const bool by_rows = rows.abs().sum().item<double>() > columns.abs().sum().item<double>();
  const at::Tensor along = by_rows ? rows : columns;
  const at::Tensor signs = along.sgn().masked_fill_(along.eq(0), 1);
  if (!signs.sub(1).abs().gt(within).any().item<bool>()) return actual;
  const at::Tensor vectors = by_rows ? want : want.mT();
  const at::Tensor neighbours =
      vectors.slice(-2, 1).mul(vectors.slice(-2, 0, -1).conj()).sum(-1).abs();
  seen.flipped = true;
  seen.orthonormal =
      seen.orthonormal ||
      (at::linalg_vector_norm(vectors, 2, -1).sub(1).abs().lt(within).all().item<bool>() &&
       neighbours.lt(within).all().item<bool>());
  return got.mul(signs).to(actual.scalar_type());
}

}  // namespace ksweep
