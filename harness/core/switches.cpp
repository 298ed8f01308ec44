#include "harness/core/switches.h"

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {

std::string rounding_of(const Switches& switches, const char* precision) {
  const bool inherits =
      std::string_view{precision} == rnn_precision && !switches.contains(precision);
  const std::string value = value_or(switches, inherits ? conv_precision : precision);
  return value == "tf32" || value == "bfloat16" ? value : "";
}

Switches with_tf32(Switches switches, bool allowed) {
  switches[matmul_precision] = switches[conv_precision] = allowed ? "tf32" : "float32";
  switches.erase(rnn_precision);
  return switches;
}

std::optional<bool> tf32_of(const Switches& switches) {
  const std::string products = value_or(switches, matmul_precision, "float32");
  if (products != value_or(switches, conv_precision, "float32") || switches.contains(rnn_precision))
    return std::nullopt;
  if (products != "tf32" && products != "float32") return std::nullopt;
  return products == "tf32";
}

std::string describe_rounding(const Switches& switches, bool on_gpu) {
  const std::string products = rounding_of(switches, matmul_precision);
  const std::string convolutions = rounding_of(switches, conv_precision);
  const std::string rnns = rounding_of(switches, rnn_precision);
  if (!on_gpu) {
    const std::string rounding = std::max({products, convolutions, rnns});
    return rounding.empty() ? "" : "oneDNN rounding to " + replace_all(rounding, "tf32", "TF32");
  }
  if (value_or(switches, matmul_precision) == unrecorded_precision)
    return "TF32 off unless the scenario turned it on";
  std::vector<std::string> libraries;
  if (!products.empty()) libraries.emplace_back("cuBLAS");
  if (!convolutions.empty())
    libraries.emplace_back(rnns.empty() ? "cuDNN's convolutions" : "cuDNN");
  if (convolutions.empty() && !rnns.empty()) libraries.emplace_back("cuDNN's RNNs");
  if (libraries.empty()) return "TF32 off";
  return "TF32 in " + join(libraries, " and ") + (libraries.size() == 1 ? " only" : "");
}

std::vector<std::string> describe_algorithms(const Switches& switches) {
  std::vector<std::string> parts;
  if (switches.contains("cudnn_benchmark")) parts.emplace_back("cudnn.benchmark");
  if (switches.contains("deterministic")) parts.emplace_back("deterministic algorithms");
  return parts;
}

std::string describe_switches(const Switches& switches, bool on_gpu) {
  std::vector parts = joined({describe_rounding(switches, on_gpu)}, describe_algorithms(switches));
  std::erase(parts, "");
  return join(parts, ", ");
}

}  // namespace ksweep
