#pragma once

#include <optional>
#include <string>

#include "harness/core/record.h"

namespace ksweep {

/// The switches of PyTorch that change both a time and an answer. Workers report them as facts,
/// and a run keeps them in its provenance:
///
/// - `matmul_precision` and `conv_precision` name what PyTorch may round float32 operands to, in
///   matrix products and in convolutions: "float32", "tf32" or "bfloat16". On the CPU they are
///   left out while they are "float32". `rnn_precision` is left out while it is `conv_precision`.
/// - `cudnn_benchmark` and `deterministic` are "true", or are left out.
using Switches = Provenance;

inline constexpr const char* matmul_precision = "matmul_precision";
inline constexpr const char* conv_precision = "conv_precision";
inline constexpr const char* rnn_precision = "rnn_precision";
/// Both precisions of a stored run that turned TF32 off, and then ran code that could turn it on.
inline constexpr const char* unrecorded_precision = "unrecorded";

/// "tf32" or "bfloat16" if the switch `precision` allows that rounding, and otherwise empty.
std::string rounding_of(const Switches& switches, const char* precision);

/// The same switches, with TF32 allowed in both cuBLAS and cuDNN or in neither.
Switches with_tf32(Switches switches, bool allowed);

/// The value of the axis `tf32` that gives these switches. PyTorch's defaults on a GPU have none.
std::optional<bool> tf32_of(const Switches& switches);

/// "TF32 in cuDNN only", or what oneDNN may round to. Empty for the CPU's defaults.
std::string describe_rounding(const Switches& switches, bool on_gpu);
/// "cudnn.benchmark" and "deterministic algorithms", for those that are on.
std::vector<std::string> describe_algorithms(const Switches& switches);
/// Both of those as one phrase, which is empty for the CPU's defaults.
std::string describe_switches(const Switches& switches, bool on_gpu);

}  // namespace ksweep
