#include "harness/cases/data_scenarios.h"
#include "harness/cases/jobs.h"
#include "harness/core/errors.h"
#include "harness/expression/descriptors.h"
#include "tests/support/expectations.h"

namespace ksweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Datum result(const std::string& text) {
  return evaluate(parse_expression(text),
                  {.names = {{"n", {4}}}, .functions = &tensor_functions()});
}

Plan plan_of(const std::string& toml) {
  const Spec spec = parse_spec("scenario = 'aten::f'\n" + toml, "s.toml");
  return {.definition = spec.definition,
          .grid = make_grid(spec, describe_operation(spec.definition, spec.fuzzer)),
          .settings = spec.settings};
}

TEST(Expression, MeansWhatItDoesInPython) {
  const std::map<std::string, std::string> answers{{"1 + 2 * n", "9"},
                                                   {"-2**2", "-4"},
                                                   {"2**3**2", "512"},
                                                   {"2**-1", "0.5"},
                                                   {"-7 // 2", "-4"},
                                                   {"-7 % 3", "2"},
                                                   {"7 / 2", "3.5"},
                                                   {"10 - 3 - 2", "5"},
                                                   {"1e-3 * 1000", "1.0"},
                                                   {"ceil(n / 3)", "2"},
                                                   {"min(n, 9, 2)", "2"},
                                                   {"4 == 4.0", "true"},
                                                   {"2**40 * 2**40 > 0", "true"},
                                                   {"not n < 2 and n != 3", "true"},
                                                   {"1 / 0 if n < 0 else 'a, b'", "a, b"},
                                                   {"bfloat16", "bfloat16"}};
  for (const auto& [text, answer] : answers)
    EXPECT_EQ(to_text(as_value(result(text), "")), answer) << text;
}

TEST(Expression, FaultsAreNamed) {
  const std::map<std::string, std::string> faults{{"2^30", "** for a power"},
                                                  {"randn(n", "a comma or ')'"},
                                                  {"1 < n < 3", "'and' between"},
                                                  {"n // 0", "has no value"},
                                                  {"'open", "expected a value"},
                                                  {"randm(n)", "did you mean 'rand"},
                                                  {"randn(n, stride=2)", "unknown randn keyword"},
                                                  {"randn(n / 3)", "whole number"},
                                                  {"randn(-1)", "not be negative"},
                                                  {"randn(2, 2, order=[0, 0])", "rearrange"},
                                                  {"randn(2, dtype='half')", "unknown dtype"},
                                                  {"sparse(n)", "needs nnz"},
                                                  {std::string(2000, '(') + "1", "less nesting"},
                                                  {std::string(2000, '-') + "1", "less nesting"}};
  for (const auto& fault : faults) {
    EXPECT_THAT(refusal<InputError>([&] { result(fault.first); }), HasSubstr(fault.second));
  }
}

TEST(Descriptors, LayATensorOutByOrderAndSteps) {
  const auto strides = [](const char* text) {
    return std::get<TensorSpec>(result(text).held).strides;
  };
  EXPECT_THAT(strides("randn(2, 3)"), ElementsAre());
  EXPECT_THAT(strides("randn((2, 3, n), order=[2, 0, 1])"), ElementsAre(3, 1, 6));
  EXPECT_THAT(strides("rand(randn(2, 3, steps=[2, 4]))"), ElementsAre(24, 4));
}

TEST(Descriptors, MakeAxesOfTheirNamesAndPromiseOnlyPlainSizes) {
  std::vector<std::string> found;
  for (const Axis& axis :
       axes_named_in(parse_arguments("randint(0, high, [m, 64 // k]), dim, out=float32"))) {
    found.push_back(axis.name + (axis.monotone ? " size" : ""));
  }
  EXPECT_THAT(found, ElementsAre("high", "m size", "k", "dim"));
}

TEST(Jobs, SeedTensorsByPlaceAndSizeAlone) {
  const Plan plan =
      plan_of("args = 'randn(n), randn(n)'\n[axes]\nn = [2, 3]\ndtype = ['float32', 'int8']");
  const auto seed = [&](std::size_t index, std::size_t argument) {
    const Job job = JobMaker{plan}.make(plan.grid.at(index));
    return std::get<TensorSpec>(job.request.call->arguments.at(argument).held).seed;
  };
  EXPECT_EQ(seed(0, 0), seed(1, 0));
  EXPECT_NE(seed(0, 0), seed(0, 1));
  EXPECT_NE(seed(0, 0), seed(2, 0));
}

TEST(Jobs, ThatCannotBeMadeAreRefusedBeforehand) {
  const Plan plan = plan_of("args = 'randn(n - 3)'\n[axes]\nn = [4, 2]");
  EXPECT_THAT(refusal<InputError>([&] { return JobMaker{plan}.one_call_of_each(); }),
              HasSubstr("n=2"));
}

TEST(Fuzzer, DrawsThatAreStoredNeverChange) {
  const Plan plan = plan_of(
      "fuzz = 3\nseed = 7\n[fuzzer.parameters]\na = 'uniform(1, 1000)'\nb = 'log(1, 1000)'");
  EXPECT_THAT(plan.grid.draws().rows,
              ElementsAre(ElementsAre(Value{905}, Value{364}), ElementsAre(Value{195}, Value{22}),
                          ElementsAre(Value{958}, Value{110})));
}

TEST(Fuzzer, NamesTheConstraintThatNoDrawMeets) {
  EXPECT_THAT(refusal<InputError>([] {
                plan_of(
                    "fuzz = 100000\n[fuzzer.parameters]\nn = 'log(1, 99)'\n"
                    "[fuzzer.constraints]\neasy = 'n > 1'\nhuge = 'n > 100'");
              }),
              AllOf(HasSubstr("s.toml:7"), HasSubstr("huge (n > 100)")));
}

TEST(Fuzzer, FaultsNameTheirLine) {
  const std::map<std::string, std::string> faults{
      {"n = 'log(0, 4)'", "s.toml:5: n: log() must lie between 1"},
      {"n = 'uniform(4, 1)'", "runs backward"},
      {"n = 'choice(1, 2, weights=[1])'", "a weight of 0 or more for each"},
      {"n = 'choice()'", "write choice("},
      {"n = 'pow2(5, 7)'", "no power of two"},
      {"n = 'm'\nm = 1", "before it is defined"},
      {"n = 0", "is not a size"},
      {"n = 1\noutcome = 2", "outcome is taken"},
      {"n = 1\n[fuzzer.tensors.x]\nsize = [1]", "did you mean 'sizes'?"}};
  for (const auto& fault : faults) {
    const auto plan = [&] {
      plan_of("args = 'randn(n)'\nfuzz = 1\n[fuzzer.parameters]\n" + fault.first);
    };
    EXPECT_THAT(refusal<InputError>(plan), HasSubstr(fault.second));
  }
}

}  // namespace
}  // namespace ksweep::testing
