#include "harness/expression/work.h"

#include <cmath>

#include "harness/core/dtypes.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/expression/arguments.h"

namespace ksweep {
namespace {

using Sizes = std::vector<std::int64_t>;

/// A forward pass.
struct Forward {
  double products = 0;  ///< Each is a multiplication and an addition.
  double outputs = 0;   ///< Elements.
  double backward = 2;  ///< The products of a backward pass, as a multiple of those.
};

double size(const Sizes& sizes, std::int64_t dim) {
  return static_cast<double>(size_at(sizes, dim));
}

const TensorSpec& tensor(const Call& call, Parameters parameters) {
  const TensorSpec* const found = find_tensor(call, parameters);
  if (found == nullptr || found->sparsity) throw InputError("no dense tensor");
  return *found;
}

double gradients_of(const TensorSpec& first, const TensorSpec& second) {
  return (first.differentiable ? 1 : 0) + (second.differentiable ? 1 : 0);
}

/// Of all but the last two dimensions, broadcast against each other.
double batch_of(const Sizes& left, const Sizes& right) {
  double batch = 1;
  for (std::int64_t dim = -3; dim >= -std::max(std::ssize(left), std::ssize(right)); --dim) {
    const double own = -dim <= std::ssize(left) ? size(left, dim) : 1;
    batch *= own == 1 && -dim <= std::ssize(right) ? size(right, dim) : own;
  }
  return batch;
}

Forward product(const Call& call, const std::string& name) {
  const TensorSpec& first = tensor(call, {"mat1", "batch1", "mat", "input", "self"});
  const TensorSpec& second = tensor(call, {"mat2", "batch2", "vec", "weight", "other", "tensor"});
  const Sizes& left = first.sizes;
  const Sizes& right = second.sizes;
  const double rows = left.size() > 1 ? size(left, -2) : 1;
  const double columns = right.size() > 1 ? size(right, name == "linear" ? 0 : -1) : 1;
  const double batch = batch_of(left, right);
  return {batch * rows * size(left, -1) * columns, (name == "addbmm" ? 1 : batch) * rows * columns,
          gradients_of(first, second)};
}

Forward convolution(const Call& call, const std::string& name) {
  const TensorSpec& images = tensor(call, {"input", "self"});
  const TensorSpec& kernels = tensor(call, {"weight"});
  const Sizes& weight = kernels.sizes;
  const bool transposed = has_text(name, "transpose") || find_integer(call, {"transposed"}, 0) != 0;
  const auto* const mode = find_argument(call, {"padding"});
  const auto* const word = mode == nullptr ? nullptr : std::get_if<Value>(&mode->held);
  double outputs = images.sizes.size() == weight.size() ? size(images.sizes, 0) : 1;
  outputs *= transposed ? size(weight, 1) * static_cast<double>(find_integer(call, {"groups"}, 1))
                        : size(weight, 0);
  for (std::int64_t dim = -1; dim >= 2 - std::ssize(weight); --dim) {
    const auto option = [&](std::string_view parameter, double absent) {
      const Sizes given = find_integers(call, {parameter});
      return given.empty() ? absent : size(given, given.size() == 1 ? 0 : dim);
    };
    const double input = size(images.sizes, dim);
    const double span = (option("dilation", 1) * (size(weight, dim) - 1)) + 1;
    const double padding = 2 * option("padding", 0);
    if (word != nullptr && *word == Value{"same"}) {
      outputs *= input;
    } else if (transposed) {
      outputs *= ((input - 1) * option("stride", 1)) - padding + span + option("output_padding", 0);
    } else {
      outputs *= std::floor((input + padding - span) / option("stride", 1)) + 1;
    }
  }
  const double each = element_count(weight) / size(weight, 0);
  return {(transposed ? element_count(images.sizes) : outputs) * each, outputs,
          gradients_of(images, kernels)};
}

/// Backward makes five products to forward's two, since it computes the scores again.
Forward attention(const Call& call) {
  const Sizes& query = tensor(call, {"query"}).sizes;
  const Sizes& value = tensor(call, {"value"}).sizes;
  const double rows = size(query, -2);
  const double keys = size(value, -2);
  const double diagonal = std::min(rows, keys);
  const double scores = find_integer(call, {"is_causal"}, 0) == 0
                            ? rows * keys
                            : (diagonal * (diagonal + 1) / 2) + ((rows - diagonal) * keys);
  const double heads = element_count(query) / rows / size(query, -1);
  const double widths = size(query, -1) + size(value, -1);
  return {heads * scores * widths, heads * rows * size(value, -1), 2 + (size(query, -1) / widths)};
}

std::optional<Forward> forward_of(const Call& call, const std::string& name) {
  if (contains(Parameters{"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "matmul",
                          "linear", "_scaled_mm", "_int_mm", "_addmm_activation"},
               name))
    return product(call, name);
  if (contains(Parameters{"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
                          "conv_transpose3d", "convolution", "_convolution", "_convolution_mode",
                          "cudnn_convolution", "mkldnn_convolution"},
               name))
    return convolution(call, name);
  if (has_text(name, "scaled_dot_product_")) return attention(call);
  return std::nullopt;
}

/// A broadcast element counts once.
double bytes_of(const TensorSpec& tensor) {
  auto bytes = static_cast<double>(item_bytes(tensor.dtype));
  for (std::size_t i = 0; i < tensor.sizes.size(); ++i) {
    if (tensor.strides.empty() || tensor.strides[i] != 0)
      bytes *= static_cast<double>(tensor.sizes[i]);
  }
  return bytes;
}

/// An operator such as convolution_backward reads its arguments, and writes the gradients asked
/// for.
Work of_backward_operator(const Call& call, const Forward& forward, double read) {
  const Sizes mask = find_integers(call, {"output_mask"});
  Work work{2 * forward.products * forward.backward, read};
  if (mask.size() < 2) {
    for (const char* const name : {"query", "key", "value"})
      work.bytes += bytes_of(tensor(call, {name}));
    return work;
  }
  work.flops = 2 * forward.products * static_cast<double>(mask[0] + mask[1]);
  work.bytes += (mask[0] != 0 ? bytes_of(tensor(call, {"input"})) : 0) +
                (mask[1] != 0 ? bytes_of(tensor(call, {"weight"})) : 0);
  return work;
}

Work of_pass(const Call& call, const Forward& forward, double read, const std::string& pass) {
  const std::vector<TensorSpec> tensors = tensors_in(call.arguments);
  std::string result = tensor(call, {"query", "mat1", "input", "self"}).dtype;
  if (base_name(call.name) == "_int_mm") result = "int32";
  if (const Datum* const wanted = find_argument(call, {"out_dtype"}))
    result = main_dtype({*wanted});
  // Backward reads as much as that again, with the output's gradient for the output.
  const double moved = read + (forward.outputs * static_cast<double>(item_bytes(result)));
  double gradients = 0;
  for (const TensorSpec& one : tensors) gradients += one.differentiable ? bytes_of(one) : 0;
  Work work;
  if (pass != "bwd") work = {2 * forward.products, moved};
  if (pass != "fwd") {
    work.flops += 2 * forward.products * forward.backward;
    work.bytes += moved + gradients;
  }
  return work;
}

}  // namespace

std::optional<Work> count_work(Call call, const std::string& dtype, const std::string& pass) try {
  std::string name = base_name(call.name);
  const bool is_backward = name.ends_with("_backward");
  if (is_backward) name.resize(name.rfind('_'));
  if (name.ends_with('_')) name.pop_back();
  const std::optional<Forward> forward =
      call.name.starts_with("aten::") ? forward_of(call, name) : std::nullopt;
  if (!forward) return std::nullopt;
  assign_dtype(call.arguments, dtype, /*recast=*/false);
  if (!is_backward)
    std::erase_if(call.arguments, [](const Datum& one) { return one.parameter == "out"; });
  double read = 0;
  for (const TensorSpec& one : tensors_in(call.arguments)) read += bytes_of(one);
  Work work = is_backward ? of_backward_operator(call, *forward, read)
                          : of_pass(call, *forward, read, pass);
  if (main_dtype(call.arguments).starts_with("complex")) work.flops *= 4;
  return std::isfinite(work.flops + work.bytes) && work.flops > 0 ? std::optional{work}
                                                                  : std::nullopt;
} catch (const InputError&) {  // They are no arguments of the usual kind.
  return std::nullopt;
}

}  // namespace ksweep
