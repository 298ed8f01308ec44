#include "harness/recordings/recording.h"

#include <zlib.h>

#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/distributions.h"
#include "harness/recordings/ops_file.h"
#include "tests/support/expectations.h"

namespace ksweep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<std::string> lines_of(const CallList& list) {
  return map_each(list.calls(), [](const ListedCall& call) {
    return fmt::format("{} {} {} {}({})", call.calls, call.dtype, call.pass, call.op, call.args);
  });
}

std::vector<std::string> read(const std::string& text) {
  return lines_of(parse_call_lines(text, "f.ops"));
}

std::string logged(const std::string& row) {
  return read("Operator: aten.f.default\ncnt: 1, " + row).at(0);
}

TEST(OperatorLog, BecomesDescriptors) {
  const std::map<std::string, std::string> rows{
      {"((T([4, 8], f16), T([8, 2], f16, stride=(1, 8))), {})",
       "float16 fwd aten::f(randn(4, 8), randn(8, 2, strides=[1, 8]))"},
      {"((T([4, 8], i64, [8, 1]), T([], f32), T([2], bf16), None, -inf), {})",
       "float32 fwd aten::f(rand(4, 8, dtype=int64), randn(), randn(2, dtype=bfloat16), None, "
       "'-inf')"},
      {"(([T([2], b8)], -1), {'dtype': torch.bool, 'layout': torch.strided, 'device': 'cuda'})",
       "bool fwd aten::f([rand(2, dtype=bool)], -1, dtype=bool, layout='strided', device='cuda')"},
      {"((ST([4, 4], f32, torch.sparse_coo, True, 3),), {})",
       "float32 fwd aten::f(sparse(4, 4, nnz=3, sparse_dim=2, coalesced=True))"},
      {"((eval('1'),), {})", "float32 fwd aten::f(? eval(...) is not a value of an operator log)"}};
  for (const auto& [row, line] : rows) EXPECT_EQ(logged(row), "1 " + line);
  EXPECT_THAT(logged("((__import__('os').system('x'),), {})"), HasSubstr("aten::f(? in '"));
}

TEST(OperatorLog, CountsEqualRowsTogetherWhateverItsLineEnds) {
  EXPECT_THAT(read("\xEF\xBB\xBFOperator: aten.add.Tensor\r\ncnt: 2, ((T([1], f32), 1), {})\r\n\r\n"
                   "cnt: 3, ((T([1], f32, stride=(1,)), 1), {})"),
              ElementsAre("5 float32 fwd aten::add.Tensor(randn(1), 1)"));
}

TEST(OpsFile, NeedsOnlyTheCall) {
  EXPECT_THAT(read("# a note\naten::relu(randn(4))\n2\tbf16 bwd aten::mm.default(randn(2,2), "
                   "randn(2,2))  # hot (very)\n"),
              ElementsAre("1 float32 fwd aten::relu(randn(4))",
                          "2 bfloat16 bwd aten::mm(randn(2, 2), randn(2, 2))"));
}

TEST(OpsFile, ReadsAsItWasWritten) {
  Random random{1};
  const auto tensor = [&] {
    TensorSpec spec{.dtype = dtype_names.at(random.between(0, dtype_names.size() - 1))};
    for (std::int64_t dim = random.between(0, 3); dim > 0; --dim) {
      spec.sizes.push_back(random.between(0, 5));
      spec.strides.push_back(random.between(0, 9));
    }
    if (random.between(0, 1) == 0)
      spec = {spec.sizes, spec.strides, "randint", -3, 0x1p40, {}, spec.dtype};
    return Datum{spec};
  };
  CallList list;
  for (int i = 0; i < 300; ++i) {
    const std::vector<Datum> arguments{tensor(),
                                       {std::vector{tensor(), Datum{}}},
                                       {random.unit() - 0.5},
                                       {"it's (a) #1"},
                                       {true, "flag"}};
    list.add(to_listed({{"aten::f.g", arguments}, random.between(0, 99)}));
  }
  EXPECT_EQ(read(to_ops_file(list, "two\nlines")), lines_of(list));
}

TEST(CallLines, NameTheLineOfAFault) {
  const std::map<std::string, std::string> faults{
      {"aten::relu(randn(4))\naten::relu(randn(4", "f.ops:2: this call does not end with ')'"},
      {"aten::relu(randn(4)) phase=fwd", "f.ops:1: unknown phase 'fwd'"},
      {"aten::relu(randn(4)) modul=A", "did you mean 'module'"},
      {"aten::relu(randn(4)) module=A//B", "f.ops:1: module=A//B lacks a name"},
      {"aten::relu(randn(4, device='cuda'))", "device can only be 'cpu'"},
      {"settings: cudnn.benchmark=maybe", "f.ops:1: unknown value of cudnn.benchmark 'maybe'"},
      {"settings: cudnn.benchmark = true", "'cudnn.benchmark' must be NAME=VALUE"},
      {"-1 aten::relu(randn(4))", "f.ops:1: '-1' is not a number of calls"},
      {"aten::relu(open('x'))", "f.ops:1: unknown function 'open'"},
      {"aten::relu(randn(1,024))", "separator of thousands"},
      {"float16 float32 aten::relu(randn(4))", "both 'float16' and 'float32' as its dtype"},
      {"fwd bwd aten::relu(randn(4))", "both 'fwd' and 'bwd' as its pass"},
      {"m,k,n\n1,2,3", "f.ops:1: 'm,k,n' is not a call"},
      {"Operator: aten.mm\ncnt: 1, ((T([4, 8], f16), T([8",
       "f.ops:2: this row does not end with '})'"},
      {"cnt: 1, ((), {})", "f.ops:1: this row has no line 'Operator: NAME'"},
      {"# nothing\n", "f.ops has no call"}};
  for (const auto& fault : faults)
    EXPECT_THAT(refusal<InputError>([&] { read(fault.first); }), HasSubstr(fault.second));
}

std::string event(const std::string& name, const std::string& start, int duration, int thread = 1,
                  const std::string& inputs = R"("Input type": ["float"], "Input Dims": [[4]])") {
  return fmt::format(
      R"({{"ph": "X", "cat": "cpu_op", "name": "{}", "pid": 1, "tid": {}, "ts": {}, "dur": {}, "args": {{{}}}}})",
      name, thread, start, duration, inputs);
}

std::string trace_of(const std::vector<std::string>& events) {
  return R"({"deviceProperties": [{"name": "aten::x"}], "traceEvents": [)" + join(events, ",") +
         "]}";
}

std::vector<std::string> read_trace(const std::string& bytes) {
  const ScratchDirectory folder;
  folder.write("t.json", bytes);
  return lines_of(read_recording(folder.path() / "t.json"));
}

std::string gzipped(const std::string& text) {
  const ScratchDirectory folder;
  gzFile file = gzopen((folder.path() / "z").c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return read_file(folder.path() / "z");
}

TEST(ProfilerTrace, CountsTheOutermostOperatorsOfEachThreadInAnyOrder) {
  const std::vector events{event("AddmmBackward0", "1700000000000000", 90),
                           event("aten::outer", "1700000000000000.001", 10),
                           event("aten::inner", "1700000000000000.001", 9),
                           event("aten::inner", "1700000000000010.001", 0),
                           event("aten::outer", "1700000000000010.002", 10),
                           event("aten::other", "1700000000000005", 1, 2),
                           event("aten::einsum", "1700000000000030", 10),
                           event("aten::other", "1700000000000031", 5),
                           event("mine::fused", "1700000000000050", 10),
                           event("aten::inner", "1700000000000051", 5)};
  Random random{2};
  for (int i = 0; i < 20; ++i) {
    const std::string trace = trace_of(
        map_each(random.permutation(events.size()), [&](auto place) { return events[place]; }));
    EXPECT_THAT(read_trace(i % 2 == 0 ? trace : gzipped(trace)),
                ::testing::UnorderedElementsAre("2 float32 fwd aten::outer(randn(4))",
                                                "2 float32 fwd aten::other(randn(4))",
                                                "1 float32 fwd mine::fused(randn(4))"));
  }
}

TEST(ProfilerTrace, TakesTheCastsAndTheCallThatAutocastMakes) {
  const std::string cast = R"("Input type": ["c10::BFloat16"], "Input Dims": [[4]])";
  EXPECT_THAT(read_trace(trace_of({event("aten::linear", "0", 10), event("aten::_to_copy", "1", 1),
                                   event("aten::linear", "3", 6, 1, cast),
                                   event("aten::mm", "4", 1, 1, cast)})),
              ElementsAre("1 float32 fwd aten::_to_copy(randn(4))",
                          "1 bfloat16 fwd aten::linear(randn(4))"));
}

TEST(ProfilerTrace, GivesWhatItHasOfTheArguments) {
  const auto call = [](const std::string& name, const std::string& inputs) {
    return read_trace(trace_of({event(name, "0", 1, 1, inputs)})).at(0);
  };
  EXPECT_EQ(
      call("aten::f", R"("Input type": ["c10::BFloat16", "TensorList", "", "ScalarList", "Scalar"],
                 "Input Dims": [[2, 3], [[4], [5]], [], [], []], "Input Strides": [[1, 2], [[1], [2]], [], [], []],
                 "Concrete Inputs": ["", "", "", "[1, True]", "-inf"])"),
      "1 bfloat16 fwd aten::f(randn(2, 3, strides=[1, 2]), [randn(4), randn(5, strides=[2])], "
      "None, [1, True], '-inf')");
  EXPECT_EQ(call("aten::mul", R"("Input type": ["float", "double"], "Input Dims": [[2], []])"),
            "1 float32 fwd aten::mul(randn(2), 2.0)");
  EXPECT_EQ(
      call("aten::sum", R"("Input type": ["long int", "ScalarList"], "Input Dims": [[2], []])"),
      "1 int64 fwd aten::sum(rand(2, dtype=int64), '?')");
}

TEST(ProfilerTrace, IsRefusedWithTheCause) {
  const std::string whole = trace_of({event("aten::relu", "0", 1)});
  const std::string packed = gzipped(whole);
  const std::map<std::string, std::string> faults{
      {whole.substr(0, 90), "truncated"},
      {whole.substr(0, whole.size() - 2), "truncated"},
      {packed.substr(0, packed.size() - 12), "truncated"},
      {"", "truncated"},
      {trace_of({event("aten::relu", "0", 1, 1, "")}), "record_shapes=True"},
      {trace_of({}), "no operator"},
      {R"({"format": 1})", "no traceEvents"},
      {R"({"traceEvents": [oops]})", "not valid JSON at byte 18"},
      {std::string(99, '[') + "]", "nested past the limit"}};
  for (const auto& fault : faults)
    EXPECT_THAT(refusal<InputError>([&] { read_trace(fault.first); }), HasSubstr(fault.second));

  const ScratchDirectory folder;
  folder.write("huge.json", whole);
  std::filesystem::resize_file(folder.path() / "huge.json", std::uintmax_t{5} << 30U);
  EXPECT_THAT(refusal<InputError>([&] { require_readable_size(folder.path() / "huge.json"); }),
              HasSubstr("past the limit of 4.00 GiB"));
}

}  // namespace
}  // namespace ksweep::testing
