#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"
#include "harness/worker/gradients.h"

namespace ksweep {

/// One untimed call of a workload or of its reference, and all that a check keeps of it.
struct KeptAnswer {
  std::string values;
  Tensors outputs;
  Tensors inputs;  ///< Those that it was called on.
  Gradients gradients;
  std::map<std::size_t, at::Tensor> slack;  ///< By place among the parts.

  /// The outputs, and then the gradients.
  [[nodiscard]] Tensors parts() const;
  [[nodiscard]] protocol::Answer summary() const;
  /// The largest, as a share of its tensor's largest element.
  [[nodiscard]] double distance(const KeptAnswer& other) const;
};

/// Calls it and waits for its work. In place, it gets copies, and returning nothing gives those.
Tensors call(const Function& function, const Tensors& inputs, bool in_place, at::Device device);

/// While it lives, new memory has all its bits set. On a GPU that holds for blocks like these.
class FilledMemory {
 public:
  explicit FilledMemory(const Tensors& like);
  FilledMemory(FilledMemory&&) = delete;
  ~FilledMemory();
};

/// The function under autocast to a dtype, or itself if that is empty.
Function autocasting(Function function, const std::string& dtype, at::Device device);

}  // namespace ksweep
