#include "harness/expression/valid_inputs.h"

#include <cmath>

#include "harness/core/dtypes.h"
#include "harness/core/ranges.h"
#include "harness/expression/arguments.h"

namespace ksweep {
namespace {

using Sizes = std::vector<std::int64_t>;

bool is_among(std::string_view name, Parameters names) { return contains(names, name); }

Sizes sizes_of(const Call& call, Parameters tensors) {
  const TensorSpec* const tensor = find_tensor(call, tensors);
  return tensor == nullptr ? Sizes{} : tensor->sizes;
}

/// Those of the tensor that is indexed, which a backward operator may get as a list.
Sizes indexed_sizes(const Call& call) {
  const Sizes listed = find_integers(call, {"self_sizes", "sizes", "input_sizes"});
  const Sizes sizes = listed.empty() ? sizes_of(call, {"self", "input"}) : listed;
  return sizes.empty() ? Sizes{1} : sizes;
}

/// A recorded range is kept as far as it lies within the bound.
void keep_below(TensorSpec& indices, double bound) {
  bound = std::clamp(bound, 1.0, 0x1p53);
  const bool overlaps = indices.fill == "randint" && indices.high > 0 && indices.low < bound;
  if (indices.fill == "full" && indices.low >= 0 && indices.low < bound) return;
  indices.low = overlaps ? std::max(indices.low, 0.0) : 0;
  indices.high = overlaps ? std::min(indices.high, bound) : bound;
  indices.fill = "randint";
}

void space_evenly(TensorSpec& tensor, double last) {
  tensor.fill = "linspace";
  tensor.low = 0;
  tensor.high = std::max(last, 0.0);
}

/// One more than the largest value of the integer tensor of that parameter, if it holds indices.
std::optional<double> index_bound(const Call& call, const std::string& parameter) {
  const std::string name = base_name(call.name);
  const auto size = [](const Sizes& sizes, std::int64_t dim) {
    return static_cast<double>(size_at(sizes, dim));
  };
  if (parameter == "target" || (name == "one_hot" && parameter == "self")) {
    if (name == "one_hot") return find_integer(call, {"num_classes"}, 0);
    const Sizes scores = indexed_sizes(call);
    return has_text(name, "loss") ? std::optional{size(scores, scores.size() > 1 ? 1 : 0)}
                                  : std::nullopt;
  }
  if (!is_among(parameter, {"index", "indices", "maximum_indices", "sorter"})) return std::nullopt;
  if (has_text(name, "embedding")) {
    const std::int64_t rows = find_integer(call, {"num_weights"}, 0);
    return rows > 0 ? static_cast<double>(rows) : size(sizes_of(call, {"weight", "self"}), 0);
  }
  if (has_text(name, "sparse_coo")) {
    Sizes sizes = find_integers(call, {"size"});
    sizes.resize(std::min<std::size_t>(sizes.size(), size_at(sizes_of(call, {"indices"}), 0)));
    return sizes.empty() ? 1 : std::ranges::min(sizes);
  }
  if (has_text(name, "pool")) {  // Places in one channel of the larger tensor.
    Sizes plane =
        has_text(name, "unpool") ? find_integers(call, {"output_size"}) : indexed_sizes(call);
    const std::ptrdiff_t dims = has_text(name, "3d") ? 3 : 2;
    plane.erase(plane.begin(), plane.end() - std::min(dims, std::ssize(plane)));
    return element_count(plane);
  }
  if (is_among(name, {"take", "put", "put_"})) return element_count(indexed_sizes(call));
  const std::vector<std::int64_t> dim = find_integers(call, {"dim"});
  return dim.empty() ? 1 : size(indexed_sizes(call), dim[0]);  // Zero is valid in any case.
}

/// Where two elements are written to one place, a GPU keeps either.
bool overwrites(const Call& call) {
  const std::string name = base_name(call.name);
  return is_among(name, {"scatter", "scatter_", "index_copy", "index_copy_", "put", "put_"}) ||
         (has_text(name, "index_put") && find_integer(call, {"accumulate"}, 0) == 0);
}

/// Those of x[i, :, j]. A mask takes as many dimensions as it has.
void bound_each(const Call& call, std::vector<Datum>& indices) {
  std::int64_t dim = 0;
  for (Datum& datum : indices) {
    auto* const index = std::get_if<TensorSpec>(&datum.held);
    if (index != nullptr && is_among(index->dtype, {"bool", "uint8"})) {
      if (index->dtype == "uint8") keep_below(*index, 2);
      dim += std::ssize(index->sizes);
      continue;
    }
    if (index != nullptr) {
      keep_below(*index, static_cast<double>(size_at(indexed_sizes(call), dim)));
      if (overwrites(call) && !index->sizes.empty()) index->distinct_along = -1;
    }
    ++dim;
  }
}

void fill_integers(const Call& call, const std::string& parameter, TensorSpec& tensor) {
  const double count = std::max(1.0, element_count(tensor.sizes));
  const auto count_of = [&](Parameters other) { return element_count(sizes_of(call, other)); };
  const auto fill_with = [&tensor](double value) {
    tensor.fill = "full";
    tensor.low = std::min(value, 0x1p53);
  };
  if (const auto bound = index_bound(call, parameter)) {
    keep_below(tensor, *bound);
    if (overwrites(call) && !tensor.sizes.empty())
      tensor.distinct_along = tensor.sizes.size() == 1 ? 0 : find_integer(call, {"dim"}, -1);
  } else if (parameter == "offsets" && has_text(call.name, "embedding_bag")) {
    const bool has_end = find_integer(call, {"include_last_offset"}, 0) != 0;
    space_evenly(tensor, count_of({"indices"}) * (has_end ? 1 : (count - 1) / count));
  } else if (parameter == "offset2bag") {
    space_evenly(tensor, static_cast<double>(size_at(sizes_of(call, {"grad"}), 0) - 1));
  } else if (parameter == "bag_size") {
    fill_with(std::ceil(count_of({"indices"}) / count));
  } else if (is_among(parameter, {"cum_seq_q", "cum_seq_k", "cu_seqlens_q", "cu_seqlens_k"})) {
    const Sizes packed = sizes_of(call, {parameter.ends_with('q') ? "query" : "key"});
    space_evenly(tensor, static_cast<double>(size_at(packed, packed.size() == 3 ? 0 : 1)));
  } else if (is_among(parameter, {"pivots", "LU_pivots"})) {
    fill_with(static_cast<double>(size_at(tensor.sizes, -1)));
  } else if (const std::int64_t total = find_integer(call, {"output_size"}, 0);
             parameter == "repeats" && total > 0) {
    fill_with(std::floor(static_cast<double>(total) / count));
  }
}

/// Those for which normal values would give NaN, or an error.
void fill_reals(const Call& call, const std::string& parameter, TensorSpec& tensor) {
  std::string name = base_name(call.name);
  if (name.ends_with('_')) name.pop_back();
  const bool is_first = parameter == call.arguments[0].parameter;
  if (is_first && is_among(name, {"cholesky", "linalg_cholesky", "linalg_cholesky_ex"})) {
    tensor.fill = "posdef";
  } else if (is_among(parameter, {"running_var", "save_invstd", "save_var", "invstd", "rstd",
                                  "total_weight", "p"}) ||
             (has_text(name, "binary_cross_entropy") && is_among(parameter, {"self", "target"})) ||
             (is_first && is_among(name, {"log", "log2", "log10", "log1p", "sqrt", "rsqrt", "pow",
                                          "logit", "acos", "asin", "atanh", "erfinv", "lgamma",
                                          "bernoulli", "multinomial", "poisson"}))) {
    tensor.fill = "rand";
  }
}

/// Beside half-precision inputs, a GPU's kernels keep these in float32, and the CPU's as the
/// weight.
void cast_statistics(const Call& call, const std::string& parameter, TensorSpec& tensor,
                     bool on_cpu) {
  const TensorSpec* const input = find_tensor(call, {"input", "query"});
  if (input == nullptr || item_bytes(input->dtype) != 2) return;
  if (parameter == "logsumexp") tensor.dtype = "float32";
  if (is_among(parameter, {"mean", "rstd", "save_mean", "save_invstd", "save_var"}) &&
      has_text(call.name, "norm") && !has_text(call.name, "group_norm")) {
    const TensorSpec* const weight = find_tensor(call, {"weight"});
    tensor.dtype = on_cpu ? (weight == nullptr ? input : weight)->dtype : "float32";
  }
}

}  // namespace

void make_inputs_valid(Call& call, bool on_cpu) {
  for (Datum& argument : call.arguments) {
    const std::string& parameter = argument.parameter;
    auto* const list = std::get_if<std::vector<Datum>>(&argument.held);
    if (list != nullptr && parameter == "indices" && has_tensor(argument)) bound_each(call, *list);
    auto* const tensor = std::get_if<TensorSpec>(&argument.held);
    if (tensor == nullptr || tensor->sparsity) continue;
    if (is_integer(tensor->dtype)) fill_integers(call, parameter, *tensor);
    if (!is_floating(tensor->dtype)) continue;
    if (tensor->fill == "randn") fill_reals(call, parameter, *tensor);
    cast_statistics(call, parameter, *tensor, on_cpu);
  }
}

}  // namespace ksweep
