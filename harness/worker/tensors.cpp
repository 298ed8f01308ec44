#include "harness/worker/tensors.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/randperm.h>
#include <ATen/ops/sparse_coo_tensor.h>
#include <ATen/ops/stack.h>

#include <algorithm>

#include "harness/core/checksum.h"
#include "harness/core/ranges.h"

namespace ksweep {
namespace {

at::Tensor integers(at::IntArrayRef sizes, double low, double high,
                    const at::Generator& generator) {
  return at::empty(sizes, at::device(generator.device()).dtype(at::kLong))
      .random_(static_cast<std::int64_t>(low), static_cast<std::int64_t>(high), generator);
}

/// Each line along the dimension takes the start of one permutation, moved by a number of its own.
at::Tensor distinct_integers(const TensorSpec& spec, at::IntArrayRef sizes,
                             const at::Generator& generator) {
  const auto count = static_cast<std::int64_t>(spec.high - spec.low);
  const auto options = at::device(generator.device()).dtype(at::kLong);
  const std::int64_t dim = at::maybe_wrap_dim(spec.distinct_along.value_or(0), std::ssize(sizes));
  std::vector<std::int64_t> lines = sizes.vec();
  std::vector<std::int64_t> line(sizes.size(), 1);
  std::swap(lines[dim], line[dim]);
  const at::Tensor order =
      at::randperm(count, generator, options).take(at::arange(line[dim], options).remainder(count));
  return order.view(line)
      .add(integers(lines, 0, spec.high - spec.low, generator))
      .remainder(count)
      .add(static_cast<std::int64_t>(spec.low));
}

at::Tensor values(const TensorSpec& spec, at::IntArrayRef sizes, const at::TensorOptions& options,
                  const at::Generator& generator) {
  const at::ScalarType type = options.dtype().toScalarType();
  if (spec.fill == "full") return at::empty(sizes, options).fill_(spec.low);
  if (spec.fill == "linspace") {
    return at::linspace(spec.low, spec.high, c10::multiply_integers(sizes),
                        options.dtype(at::kDouble))
        .view(sizes)
        .to(type);
  }
  if (spec.distinct_along) return distinct_integers(spec, sizes, generator).to(type);
  if (spec.fill == "randint") return integers(sizes, spec.low, spec.high, generator).to(type);
  if (type == at::kBool) return integers(sizes, 0, 2, generator).to(type);
  // Never zero, so that they can divide, and small enough for int8.
  if (at::isIntegralType(type, false)) return integers(sizes, 1, 127, generator).to(type);
  // Drawn in float32 whatever the dtype, so that all dtypes work on the same numbers.
  const auto draw = [&] {
    const at::Tensor drawn = at::empty(sizes, options.dtype(at::kFloat));
    return spec.fill == "randn" ? drawn.normal_(0, 1, generator) : drawn.uniform_(0, 1, generator);
  };
  const at::Tensor real = draw();
  at::Tensor drawn = at::isComplexType(type) ? at::complex(real, draw()) : real;
  if (spec.fill == "posdef") {
    // By Wigner's law its eigenvalues lie near 1 to 3. A product would round by the build.
    drawn = drawn.add(drawn.mH()).sub_(1).div_(std::sqrt(sizes.back())).contiguous();
    drawn.diagonal(0, -2, -1).add_(2);
  }
  return drawn.to(type);
}

at::Tensor make_sparse(const TensorSpec& spec, const at::TensorOptions& options,
                       const at::Generator& generator) {
  const Sparsity& sparsity = *spec.sparsity;
  const double taken = sparsity.coalesced ? static_cast<double>(sparsity.nnz - 1) : 0;
  at::Tensor places = integers({sparsity.nnz}, 0, sparse_positions(spec) - taken, generator);
  // Each is moved past those before it, so that no two are equal.
  places = sparsity.coalesced
               ? std::get<0>(places.sort()).add(at::arange(sparsity.nnz, places.options()))
               : places.repeat(2);
  Tensors coordinates(sparsity.sparse_dim);
  for (std::int64_t i = sparsity.sparse_dim - 1; i >= 0; --i) {
    coordinates[i] = places.remainder(spec.sizes[i]);
    places = places.floor_divide(spec.sizes[i]);
  }
  const at::Tensor indices = at::stack(coordinates);
  std::vector<std::int64_t> sizes{indices.size(1)};
  sizes.insert(sizes.end(), spec.sizes.begin() + sparsity.sparse_dim, spec.sizes.end());
  const at::Tensor tensor = at::sparse_coo_tensor(indices, values(spec, sizes, options, generator),
                                                  spec.sizes, options.layout(at::kSparse));
  return sparsity.coalesced ? tensor.coalesce() : tensor;
}

}  // namespace

at::ScalarType parse_dtype(const std::string& name) {
  const auto found = c10::getStringToDtypeMap().find(name);
  if (found == c10::getStringToDtypeMap().end())
    throw std::invalid_argument("PyTorch has no dtype " + name);
  return found->second;
}

std::string dtype_name(at::ScalarType type) { return std::string{c10::getDtypeNames(type).first}; }

at::Tensor make_tensor(const TensorSpec& spec, const at::TensorOptions& options) {
  const at::TensorOptions own =
      spec.dtype.empty() ? options : options.dtype(parse_dtype(spec.dtype));
  if (own.device().is_meta()) return at::empty(spec.sizes, own);
  at::Generator generator = at::globalContext().defaultGenerator(own.device()).clone();
  generator.set_current_seed(spec.seed);
  if (spec.sparsity) return make_sparse(spec, own, generator);
  if (spec.strides.empty()) return values(spec, spec.sizes, own, generator);
  const at::Tensor tensor = at::empty_strided(spec.sizes, spec.strides, own);
  at::Tensor target = unexpanded(tensor, tensor);
  // Where elements overlap, which of two writes lasts would depend on the threads.
  const auto stored = static_cast<std::int64_t>(tensor.storage().nbytes() / tensor.itemsize());
  if (stored < target.numel()) target = tensor.as_strided({stored}, {1});
  target.copy_(values(spec, target.sizes(), own, generator));
  return tensor;
}

at::Tensor strided_copy(const at::Tensor& tensor) {
  const bool overlaps = tensor.layout() != at::kStrided || contains(tensor.strides(), 0);
  if (overlaps || tensor.is_non_overlapping_and_dense()) return tensor.clone();
  return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options()).copy_(tensor);
}

at::Tensor widened_copy(const at::Tensor& tensor) {
  return tensor.detach().to(is_inexact(tensor) ? widest(tensor) : tensor.scalar_type(), false,
                            /*copy=*/true);
}

at::Tensor rearranged(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided) return tensor;
  if (!tensor.is_contiguous()) return tensor.contiguous();
  std::vector<std::int64_t> strides;
  std::int64_t stride = tensor.dim() == 1 ? 2 : 1;
  for (const std::int64_t size : tensor.sizes())
    strides.push_back(std::exchange(stride, stride * std::max<std::int64_t>(size, 1)));
  return at::empty_strided(tensor.sizes(), strides, tensor.options()).copy_(tensor);
}

InputDigest digest_of(const std::vector<at::Tensor>& tensors) {
  std::string layouts;
  std::string values;
  const auto add = [&values](const at::Tensor& strided) {
    const at::Tensor packed = strided.cpu().resolve_conj().contiguous();
    values += std::to_string(std::hash<std::string_view>{}(
        {static_cast<const char*>(packed.const_data_ptr()), packed.nbytes()}));
  };
  for (const at::Tensor& tensor : tensors) {
    const bool strided = tensor.layout() == at::kStrided;
    layouts += c10::str(tensor.sizes(), strided ? tensor.strides() : at::IntArrayRef{});
    if (strided) {
      add(tensor.detach());
    } else {
      const at::Tensor whole = tensor.detach().to_sparse().coalesce();
      add(whole.indices());
      add(whole.values());
    }
  }
  return {fingerprint_text(layouts), fingerprint_text(values)};
}

void wait_for(at::Device device) {
  if (device.is_cuda()) at::accelerator::synchronizeDevice(device.index());
}

Tensors snapshot(const Tensors& tensors) {
  return map_each(tensors, [](const at::Tensor& one) { return one.defined() ? one.clone() : one; });
}

bool are_identical(const at::Tensor& first, const at::Tensor& second) {
  if (first.sizes() != second.sizes() || first.dtype() != second.dtype()) return false;
  if (!is_plain(first) || !is_plain(second)) {
    const at::Tensor one = first.detach().to_sparse();
    const at::Tensor other = second.detach().to_sparse();
    return are_identical(one._indices(), other._indices()) &&
           are_identical(one._values(), other._values());
  }
  // float8 has few operators.
  if (first.element_size() == 1) return first.view(at::kByte).equal(second.view(at::kByte));
  if (first.equal(second)) return true;
  // The first element usually tells, which saves looking at the rest.
  const at::Tensor corner = first.detach().as_strided({}, {});
  if (!corner.equal(second.detach().as_strided({}, {})) && corner.equal(corner)) return false;
  return first.eq(second)
      .logical_or_(first.isnan().logical_and_(second.isnan()))
      .all()
      .item<bool>();
}

at::Tensor unexpanded(at::Tensor tensor, const at::Tensor& like) {
  for (std::int64_t dim = 0; dim < like.dim(); ++dim) {
    if (like.stride(dim) == 0 && like.size(dim) > 1) tensor = tensor.narrow(dim, 0, 1);
  }
  return tensor;
}

at::Tensor normal_like(const at::Tensor& tensor, at::ScalarType type, std::int64_t seed) {
  return make_tensor({.sizes = tensor.sizes().vec(), .seed = seed},
                     at::device(tensor.device()).dtype(type));
}

at::ScalarType widest(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::kComplexDouble : at::kDouble;
}

bool is_plain(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested();
}

at::Tensor dense(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided ? tensor : tensor.to_dense();
}

bool is_inexact(const at::Tensor& tensor) {
  return tensor.is_floating_point() || tensor.is_complex();
}

}  // namespace ksweep
