#pragma once

#include <ATen/core/Tensor.h>
#include <ksweep/axis.h>
#include <torch/version.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

/// All that a scenario needs. It is header-only: the worker implements the interfaces.
namespace ksweep {

using Tensors = std::vector<at::Tensor>;

/// Any callable that takes `const Tensors&` or nothing, and returns a Tensor, Tensors or nothing.
class Function {
 public:
  Function() = default;

  template <typename Callable>
    requires(std::is_invocable_v<const Callable&> ||
             std::is_invocable_v<const Callable&, const Tensors&>)
  Function(Callable callable)  // NOLINT(google-explicit-constructor): lambdas convert.
      : call_([callable = std::move(callable)](const Tensors& inputs, Tensors* outputs) {
          if constexpr (std::is_void_v<decltype(invoke(callable, inputs))>) {
            invoke(callable, inputs);
          } else {
            auto result = invoke(callable, inputs);
            if (outputs != nullptr) *outputs = Tensors{std::move(result)};
          }
        }) {}

  explicit operator bool() const { return static_cast<bool>(call_); }

  Tensors operator()(const Tensors& inputs) const {
    Tensors outputs;
    call_(inputs, &outputs);
    return outputs;
  }

  /// Calls without collecting the results, which would allocate inside the clock.
  void discard(const Tensors& inputs) const { call_(inputs, nullptr); }

 private:
  template <typename Callable>
  static auto invoke(const Callable& callable, [[maybe_unused]] const Tensors& inputs) {
    if constexpr (std::is_invocable_v<const Callable&, const Tensors&>) {
      return callable(inputs);
    } else {
      return callable();
    }
  }

  std::function<void(const Tensors&, Tensors*)> call_;
};

/// The case to prepare.
class Params {
 public:
  virtual ~Params() = default;

  [[nodiscard]] virtual const Value& value(std::string_view axis) const = 0;
  [[nodiscard]] virtual at::Device device() const = 0;
  /// The `dtype` axis; float32 for a scenario without one.
  [[nodiscard]] virtual at::ScalarType dtype() const = 0;
  /// An optional axis is in a case only if the sweep gives it values.
  [[nodiscard]] virtual bool has(std::string_view axis) const = 0;

  [[nodiscard]] std::int64_t size(std::string_view axis) const {
    return get<std::int64_t>(axis, "a whole number");
  }
  [[nodiscard]] const std::string& text(std::string_view axis) const {
    return get<std::string>(axis, "text");
  }
  [[nodiscard]] bool flag(std::string_view axis) const { return get<bool>(axis, "true or false"); }
  [[nodiscard]] double real(std::string_view axis) const {
    const auto* const whole = std::get_if<std::int64_t>(&value(axis));
    return whole != nullptr ? static_cast<double>(*whole) : get<double>(axis, "a number");
  }

 private:
  template <typename T>
  const T& get(std::string_view axis, const char* kind) const {
    if (const T* const held = std::get_if<T>(&value(axis))) return *held;
    throw std::invalid_argument("axis " + std::string{axis} + " must be " + kind);
  }
};

/// Random tensors of the case's dtype, on its device. Their values depend on the seed, the shape
/// and how many came before, and on nothing else: every impl and dtype gets the same ones.
class Inputs {
 public:
  virtual ~Inputs() = default;
  virtual at::Tensor normal(at::IntArrayRef shape) = 0;
  /// A tensor of the spec's fuzzer, with the sizes and the layout of this draw.
  virtual at::Tensor drawn(const std::string& name) = 0;
};

/// How far a right answer may lie from the reference. docs/explanation/checking.md has the formula.
struct Tolerance {
  /// By how much the algorithm amplifies one rounding error: sqrt(n) for a sum of n terms.
  /// Left at zero, it is estimated from the tensors' sizes and the reference's conditioning.
  double growth = 0;
  /// The size of a typical element, for answers so small that cancellation can hide it.
  double magnitude = 0;
  /// The relative error allowed, in place of the one that follows from the dtype and the growth.
  double relative = 0;
};

/// One untimed call of a workload, for a check to examine.
class Trial {
 public:
  virtual ~Trial() = default;

  /// As they were before the workload first ran.
  [[nodiscard]] virtual const Tensors& inputs() const = 0;
  [[nodiscard]] virtual const Tensors& outputs() const = 0;
  /// Whether the case's pass includes backward.
  [[nodiscard]] virtual bool differentiates() const = 0;
  /// The inputs' gradients for these gradients of the outputs. Call it at most once.
  virtual Tensors gradients(const Tensors& output_gradients) = 0;
  /// Seeded, in float64.
  virtual at::Tensor normal(at::IntArrayRef shape) = 0;
  /// Makes the case `wrong` unless the two agree to the precision of the outputs' dtype.
  virtual void expect_close(std::string_view what, const at::Tensor& actual,
                            const at::Tensor& expected, const Tolerance& tolerance) = 0;
};

/// What to time, and how to tell whether it is right.
struct Workload {
  /// Timed as `run(inputs)`. Backward passes differentiate it by the inputs that require a
  /// gradient or, if none does, by all the floating-point inputs.
  Function run;
  Tensors inputs;
  /// Makes new inputs before each call, in place of `inputs`. Untimed.
  Function fresh;
  /// Runs before each call. Untimed.
  std::function<void()> reset;
  /// `run` writes to its inputs, so each call gets copies. If it returns nothing, they are its
  /// outputs.
  bool in_place = false;
  /// Reduces the outputs to a scalar in timed backward passes. Without it they get fixed random
  /// gradients.
  Function loss;
  /// The same function, given float64 copies of the inputs. Autograd supplies its gradients.
  Function reference;
  Tolerance tolerance;
  /// In place of `reference`, where that would cost too much or the answer is not unique.
  std::function<void(Trial&)> check;
  /// The accuracy figure, from the outputs. By default, the largest error against the reference,
  /// relative to its largest element. It is reported, and plays no part in the verdict.
  std::function<double(const Tensors&)> error;
  /// Named figures to save beside the time, from the outputs.
  std::function<std::map<std::string, double>(const Tensors&)> metrics;
  /// The operations, and the bytes moved, in one timed call. They become rates.
  std::optional<double> flops;
  std::optional<double> bytes;
};

struct Scenario {
  std::string name;
  std::string summary;
  /// The harness adds `threads`, `cache`, `autocast`, `mkldnn`, `cudnn` and `tf32`.
  std::vector<Axis> axes;
  std::vector<Constraint> constraints;
  /// Untimed. It is called again for the check, with the same seed and then with others.
  std::function<Workload(const Params&, Inputs&)> prepare;
};

/// Thrown by `prepare` to make its case `skipped`, or by a reference to leave it unchecked.
class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A plugin loads only in a worker for which this is the same.
inline constexpr const char* plugin_abi = "ksweep SDK 1, PyTorch " TORCH_VERSION;

}  // namespace ksweep

/// Makes a shared library a plugin with these scenarios. Use it once, outside any namespace.
#define KSWEEP_SCENARIOS(...)                                                         \
  extern "C" __attribute__((visibility("default"))) const char* ksweep_plugin_abi() { \
    return ::ksweep::plugin_abi;                                                      \
  }                                                                                   \
  extern "C" __attribute__((visibility("default"))) void ksweep_plugin_scenarios(     \
      std::vector<::ksweep::Scenario>* scenarios) {                                   \
    *scenarios = {__VA_ARGS__};                                                       \
  }
