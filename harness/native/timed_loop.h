#pragma once

#include <ksweep/scenario.h>

namespace ksweep::native {

/// The timed loops of C++ work. The worker gives them their tensors between samples.
class TimedLoop {
 public:
  /// What the latest call made.
  struct Answer {
    Tensors outputs;
    Tensors seeds;      ///< The gradients of the outputs that took one,
    Tensors gradients;  ///< and those of the leaves.
  };

  /// The tensors that one call works on.
  struct Operands {
    Tensors arguments;
    Tensors roots;   ///< Where a backward pass that is timed alone starts.
    Tensors leaves;  ///< Where backward ends.
    Tensors seeds;   ///< The gradients of the roots. Empty if there is a loss.
  };

  /// With `keeps_answers`, each call leaves its answer in `latest`.
  TimedLoop(Function run, Function loss, bool in_place, bool keeps_answers)
      : run_(std::move(run)),
        loss_(std::move(loss)),
        in_place_(in_place),
        keeps_answers_(keeps_answers) {}

  /// From now on, forward runs under autocast to this dtype.
  void autocast(at::DeviceType device, at::ScalarType dtype);

  /// The untimed work before each call, so that no Python runs between calls and cools the caches.
  void renew(std::int64_t calls, bool differentiates, bool backward_alone);

  void time_forward(std::int64_t calls);
  void time_backward(std::int64_t calls, bool retain_graph);
  void time_both(std::int64_t calls);

  /// Calls take these in turn. There are several only where the inputs are rotated.
  std::vector<Operands> turns{1};
  Answer latest;

  // What `renew` works from.
  Function reset;
  Function fresh;
  Tensors inputs;
  Tensors weights;                      ///< The leaves that are no inputs.
  std::vector<std::int64_t> constants;  ///< The places of the input tensors that take no gradient.

 private:
  Operands& next_turn();
  Tensors call(const Operands& operands);
  /// One forward pass and its loss. Returns the results from which backward would start.
  Tensors forward(const Operands& operands);
  void backward(Operands& operands, const Tensors& from, bool retain_graph);

  std::size_t turn_ = 0;
  Function run_;
  Function loss_;
  bool in_place_;
  bool keeps_answers_;
};

}  // namespace ksweep::native
