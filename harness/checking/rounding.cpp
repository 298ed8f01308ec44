#include "harness/checking/rounding.h"

#include <algorithm>
#include <regex>

#include "harness/checking/tolerance.h"

namespace ksweep {

std::string rounding_in(const std::vector<std::string>& operators, const Switches& switches) {
  // Without cuDNN or oneDNN, convolutions, RNNs and attention call BLAS for their products.
  static const std::regex products{
      R"(aten::(\w*(mm|mv)_?|_addmm_activation|\w*(slow_conv|attention|rnn)\w*|)"
      R"(convolution_backward))"};
  // Backward calls its library with no operator of that library's name in between.
  static const std::regex convolutions{
      R"(aten::(_?(cudnn|mkldnn)_convolution\w*|convolution_backward))"};
  static const std::regex rnns{R"(aten::_?(cudnn|mkldnn)_rnn\w*)"};
  std::string coarsest;
  for (const auto& [names, precision] : {std::pair{&products, matmul_precision},
                                         {&convolutions, conv_precision},
                                         {&rnns, rnn_precision}}) {
    const std::string rounding = rounding_of(switches, precision);
    const auto is_of_kind = [pattern = names](const std::string& name) {
      return std::regex_match(name, *pattern);
    };
    if (tolerance::epsilon(rounding) > tolerance::epsilon(coarsest) &&
        std::ranges::any_of(operators, is_of_kind))
      coarsest = rounding;
  }
  return coarsest;
}

std::string find_rounding(Requests& requests, const protocol::ListOperators& call,
                          const Switches& switches) {
  if (tf32_of(switches) == false) return "";
  try {
    return rounding_in(requests.ask(call).names, switches);
  } catch (const Raised&) {
    return "";
  }
}

}  // namespace ksweep
