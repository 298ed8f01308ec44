// Gives ATen's operators right answers. Each CUDA kernel of the dispatcher still runs, with its
// checks, allocations, launches and waits. The CPU's kernel then writes what its launches did not.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <set>

#include "tests/simulated_gpu/cudnn.h"
#include "tests/simulated_gpu/gpu.h"
#include "tests/simulated_gpu/memory.h"

namespace ksweep::simulated {
namespace {

using c10::IValue;
using Values = std::vector<IValue>;

/// Larger tensors get no values, so that tests of memory and bandwidth stay quick.
constexpr std::int64_t most_elements = std::int64_t{1} << 26;

template <typename Change>
IValue map_gpu_tensors(const IValue& value, const Change& change) {
  if (value.isTensor() && value.toTensor().defined() && value.toTensor().is_cuda())
    return change(value.toTensor());
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  auto list = value.toList().copy();
  for (std::size_t i = 0; i < list.size(); ++i) list.set(i, map_gpu_tensors(list.get(i), change));
  return list;
}

/// The same bytes as a CPU tensor. Like a graph, it does not keep them alive.
at::Tensor host_view(const at::Tensor& tensor) {
  void* const bytes = on_host(const_cast<void*>(tensor.storage().data()));
  const c10::Storage storage{{}, tensor.storage().nbytes(), c10::DataPtr{bytes, at::kCPU}};
  at::Tensor view = at::empty({0}, at::dtype(tensor.dtype()));
  view.set_(storage, tensor.storage_offset(), tensor.sizes(), tensor.strides());
  view._set_conj(tensor.is_conj());
  view._set_neg(tensor.is_neg());
  return view;
}

template <typename Visit>
void zip_tensors(const IValue& first, const IValue& second, const Visit& visit) {
  for (std::size_t i = 0; first.isTensorList() && i < first.toListRef().size(); ++i)
    zip_tensors(first.toListRef()[i], second.toListRef()[i], visit);
  if (first.isTensor() && first.toTensor().defined() && second.toTensor().defined())
    visit(first.toTensor(), second.toTensor());
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

bool is_capturing() { return stream_of(c10::cuda::getCurrentCUDAStream()).capture != nullptr; }

/// The CPU's numbers follow from the state of the GPU's generator, which the CUDA kernel advances.
IValue host_generator(const IValue& given) {
  const at::Generator generator =
      given.isGenerator() ? given.toGenerator() : at::cuda::detail::getDefaultCUDAGenerator();
  if (!generator.device().is_cuda()) return given;
  if (is_capturing()) return at::detail::createCPUGenerator();
  return at::detail::createCPUGenerator(
      std::hash<std::string>{}(c10::str(generator.current_seed(), " ", generator.get_offset())));
}

void widen(IValue& value) {
  if (value.isTensor() && value.toTensor().defined() &&
      c10::isReducedFloatingType(value.toTensor().scalar_type()))
    value = value.toTensor().to(at::kFloat);
}

/// One call of an operator, as the CPU makes it.
class HostCall {
 public:
  HostCall(c10::OperatorHandle op, const Values& given) : op_(std::move(op)) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (parameter(i).name() == "generator") {
        inputs_.push_back(host_generator(given[i]));
      } else {
        inputs_.push_back(given[i].isDevice() ? c10::Device{at::kCPU}
                                              : map_gpu_tensors(given[i], host_view));
      }
    }
  }

  /// Before the CUDA kernel, whose inner operators may write to the arguments.
  void save_arguments() {
    arguments_ = inputs_;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!is_written(parameter(i))) continue;
      if (inputs_[i].isTensor()) arguments_[i] = inputs_[i].toTensor().clone();
      if (!inputs_[i].isTensorList()) continue;
      c10::List<at::Tensor> copies;
      for (const IValue& item : inputs_[i].toListRef()) copies.push_back(item.toTensor().clone());
      arguments_[i] = copies;
    }
  }

  /// What it returns.
  Values compute() {
    Values stack = arguments_;
    // Only CUDA's kernels take statistics in float32 beside operands of 16 bits.
    if (op_.schema().name().ends_with("_norm_backward")) std::ranges::for_each(stack, widen);
    op_.redispatchBoxed(c10::DispatchKeySet{c10::DispatchKey::CPU}, &stack);
    return stack;
  }

  /// The arguments that it writes, then the results that are not among them.
  [[nodiscard]] Values outputs(const Values& arguments, const Values& results) const {
    Values found;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (is_written(parameter(i))) found.push_back(arguments[i]);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!is_written(op_.schema().returns()[i])) found.push_back(results[i]);
    }
    return found;
  }

  /// Copies its own outputs, given what `compute` returned, into others. Only a GPU tensor of
  /// `targets` can be resized.
  void deliver(const Values& results, const Values& targets) const {
    const Values own = outputs(arguments_, results);
    for (std::size_t i = 0; i < own.size(); ++i) {
      zip_tensors(targets[i], own[i], [](const at::Tensor& to, const at::Tensor& from) {
        if (to.is_cuda() && to.sizes() != from.sizes()) to.resize_(from.sizes());
        if (to.numel() > 0) (to.is_cuda() ? host_view(to) : to).copy_(from);
      });
    }
  }

 private:
  [[nodiscard]] const c10::Argument& parameter(std::size_t i) const {
    return op_.schema().arguments()[i];
  }

  c10::OperatorHandle op_;
  Values inputs_;
  Values arguments_;
};

/// Whether the CPU can compute on these. A pointer to nowhere is the kernel's illegal access.
bool have_values(const Values& arguments) {
  bool have = true;
  for (const IValue& argument : arguments) {
    map_gpu_tensors(argument, [&have](const at::Tensor& tensor) {
      const bool dense = tensor.has_storage();
      const bool wild = dense && tensor.numel() > 0 && !is_on_device(tensor.storage().data());
      if (wild) process().fault = cudaErrorIllegalAddress;
      have = have && dense && !wild && tensor.numel() <= most_elements;
      return tensor;
    });
  }
  return have;
}

Values top_of(const torch::jit::Stack& stack, std::size_t count) {
  return {stack.end() - static_cast<std::ptrdiff_t>(count), stack.end()};
}

class WithValues final : public c10::OperatorKernel {
 public:
  explicit WithValues(c10::SafeKernelFunction cuda_kernel) : cuda_kernel_(std::move(cuda_kernel)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    std::optional<clock::Pause> unseen{std::in_place};
    const Values given = top_of(*stack, op.schema().arguments().size());
    const bool captured = is_capturing();
    // Inner operators need values only for the host to read, which a capture does not allow.
    if (!have_values(given) || (captured && depth > 0)) {
      unseen.reset();
      cuda_kernel_.callBoxed(op, keys, stack);
      return;
    }
    const auto call = std::make_shared<HostCall>(op, given);
    in_stream_order(captured, [call] { call->save_arguments(); });
    unseen.reset();
    {
      ++depth;
      const auto leave = c10::make_scope_exit([] { --depth; });
      cuda_kernel_.callBoxed(op, keys, stack);
    }
    unseen.emplace();
    const std::size_t count = op.schema().returns().size();
    Values targets = call->outputs(given, top_of(*stack, count));
    if (captured) {
      for (IValue& target : targets) target = map_gpu_tensors(target, host_view);
      in_stream_order(true, [call, targets] { call->deliver(call->compute(), targets); });
      return;
    }
    try {
      const Values results = call->compute();
      call->deliver(results, targets);
      for (std::size_t i = 0; i < count; ++i) {
        if (!results[i].isTensor() && !results[i].isList())
          torch::jit::peek(*stack, i, count) = results[i];
      }
    } catch (const c10::Error& error) {
      // Within another operator the inputs may be unwritten, and the outputs will be replaced.
      TORCH_CHECK(depth > 0, "the simulated GPU has no values for ", op.schema().name(), ": ",
                  error.what_without_backtrace());
    }
  }

 private:
  static void in_stream_order(bool captured, const std::function<void()>& effect) {
    if (captured) {
      submit(c10::cuda::getCurrentCUDAStream(),
             {.kind = Work::Kind::bookkeeping, .effect = effect});
    } else {
      effect();
    }
  }

  static inline thread_local int depth = 0;
  c10::SafeKernelFunction cuda_kernel_;
};

/// For operators whose CUDA kernel reads back what its own launch wrote: one launch and a wait.
void on_the_cpu_alone(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  C10_CUDA_CHECK(submit(stream, {.name = op.schema().name().c_str()}));
  C10_CUDA_CHECK(cudaStreamSynchronize(stream));
  const clock::Pause unseen;
  const Values given = torch::jit::pop(*stack, op.schema().arguments().size());
  HostCall call{op, given};
  call.save_arguments();
  const Values results = call.compute();
  Values returned;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const at::TensorOptions options = results[i].toTensor().options().device(at::kCUDA);
    returned.push_back(is_written(op.schema().returns()[i])
                           ? given[given.size() - results.size() + i]
                           : at::empty({0}, options));
  }
  call.deliver(results, call.outputs(given, returned));
  stack->insert(stack->end(), returned.begin(), returned.end());
}

bool computes(const c10::OperatorHandle& op, const std::string& name) {
  static const std::set<std::string> right_already{"empty",
                                                   "empty_strided",
                                                   "resize_",
                                                   "set_",
                                                   "record_stream",
                                                   "zero_",
                                                   "_local_scalar_dense",
                                                   "is_set_to",
                                                   "_efficientzerotensor"};
  const auto& returns = op.schema().returns();
  const bool is_view = !returns.empty() && returns[0].alias_info() && !is_written(returns[0]);
  // copy_ has one kernel for every device, which launches for a GPU.
  return !is_view && !right_already.contains(name) &&
         (op.hasKernelForDispatchKey(c10::DispatchKey::CUDA) || name == "copy_") &&
         op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU);
}

bool wrap_every_operator() {
  const std::set<std::string> reading_back{"nonzero",  "masked_select", "_unique",
                                           "_unique2", "unique_dim",    "unique_consecutive",
                                           "bincount", "linalg_eig",    "_linalg_eigvals"};
  struct : c10::WarningHandler {
    void process(const c10::Warning& /*warning*/) override {}
  } silence;  // It would warn that kernels are being replaced.
  const c10::WarningUtils::WarningHandlerGuard guard{&silence};
  auto* const library =
      new torch::Library{torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__};
  simulate_cudnn(*library);
  for (const c10::OperatorName& full : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(full);
    if (!op || !full.name.starts_with("aten::")) continue;
    const std::string name = full.name.substr(6);
    if (!computes(*op, name)) continue;
    library->impl(c10::toString(full).c_str(),
                  reading_back.contains(name)
                      ? torch::CppFunction::makeFromBoxedFunction<on_the_cpu_alone>()
                      : torch::CppFunction::makeFromBoxedFunctor(std::make_unique<WithValues>(
                            op->getComputedKernelForDispatchKey(c10::DispatchKey::CUDA))));
  }
  return true;
}

[[maybe_unused]] const bool wrapped = wrap_every_operator();

}  // namespace
}  // namespace ksweep::simulated
