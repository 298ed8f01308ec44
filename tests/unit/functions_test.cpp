#include "harness/loading/functions.h"

#include <gmock/gmock.h>

#include <random>

namespace ksweep {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::string_view code = R"cpp(
#define BODY(x) \
    at::Tensor in_a_macro(at::Tensor x) { return x; }
  /* at::Tensor in_a_comment(at::Tensor x) { */
  const char* text = "at::Tensor in_text(at::Tensor x) {";
  at::Tensor declared(at::Tensor x);
  static at::Tensor hidden(at::Tensor x) { return x; }
  template <typename T>
  at::Tensor generic(at::Tensor x) {
    return x;
  }
  struct Holder {
    at::Tensor member(at::Tensor x) { return x; }
  };
  __global__ void kernel(float* x) { x[1'000] = '}'; }
  namespace a::b {
  std::vector<torch::Tensor> inner(const torch::Tensor& x, int n = 1) { return {x}; }
  }  // namespace a::b
  at::Tensor outer(at::Tensor x) {
    if (x.dim()) {
      return x;
    }
    return x;
  }
)cpp";

TEST(Functions, AreThoseOverTensorsThatAnotherFileCouldCall) {
  EXPECT_THAT(functions_over_tensors(code), ElementsAre("a::b::inner", "outer"));
  EXPECT_THAT(functions_over_tensors(""), IsEmpty());
}

TEST(Functions, AreFoundOrNotInAnyPieceOfAFile) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 engine{seed};
    const std::string_view piece = code.substr(engine() % code.size(), engine() % code.size());
    for (const std::string& name : functions_over_tensors(piece))
      EXPECT_NE(piece.find(name.substr(name.rfind(':') + 1)), std::string::npos) << piece;
  }
}

}  // namespace
}  // namespace ksweep
