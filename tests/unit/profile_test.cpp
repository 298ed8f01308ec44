#include <gmock/gmock.h>

#include "harness/report/trace_report.h"
#include "profiling/nsight/counters.h"

namespace ksweep {
namespace {

using profiling::Trace;
using ::testing::DoubleEq;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum Trace::Kind;

TEST(TraceFigures, CountGapsAcrossStreamsOnce) {
  Record record;
  add_trace(record, {.events = {{"b", kernel, 9'000, 1'000, 1},
                                {"a", kernel, 1'000, 4'000, 1},
                                {"b", kernel, 2'000, 1'000, 2},
                                {"Memcpy", copy, 5'500, 2'500, 1, 64}}});
  EXPECT_EQ(record.profile, (std::map<std::string, double>{{"trace_launches", 3},
                                                           {"trace_kernel_ms", 0.006},
                                                           {"trace_idle_ms", 0.0015},
                                                           {"trace_copies", 1},
                                                           {"trace_copy_bytes", 64},
                                                           {"trace_top1_ms", 0.004},
                                                           {"trace_top2_ms", 0.002}}));
  EXPECT_THAT(record.top_kernels, ElementsAre("a", "b"));
}

TEST(TraceFigures, CountOnlyTheOutermostOperators) {
  Record record;
  add_trace(record, {.events = {{"inner", operation, 0, 5},
                                {"outer", operation, 0, 10},
                                {"next", operation, 10, 1}}});
  EXPECT_THAT(record.top_kernels, ElementsAre("outer", "next"));
}

TEST(TraceFigures, AreAbsentRatherThanTooLow) {
  Record record;
  add_trace(
      record,
      {.status = Trace::Status::incomplete, .reason = "why", .events = {{"a", kernel, 0, 1}}});
  EXPECT_THAT(record.profile, IsEmpty());
  EXPECT_THAT(remarks_of(record), ElementsAre("trace incomplete: why"));
}

TEST(Counters, SumCountsAndWeighSharesByTime) {
  const profiling::Counts counts = profiling::parse_counters(R"csv(==PROF== Connected to process 1
"ID","Kernel Name","dram__bytes.sum","gpu__time_duration.sum","sm__warps_active.avg.pct_of_peak_sustained_active","sm__throughput.avg.pct_of_peak_sustained_elapsed"
"","","byte","ns","%","%"
"0","f(int, float)","1,000,000","3,000","80.00","n/a"
"1","g","24","1000","40.00","1"
)csv");
  EXPECT_EQ(counts.figures.at("ncu_dram_bytes"), 1'000'024);
  EXPECT_THAT(counts.figures.at("ncu_occupancy"), DoubleEq(0.7));
  EXPECT_EQ(counts.figures.size(), 2U);
  EXPECT_THAT(counts.why_missing, HasSubstr("no value"));
}

TEST(Counters, AreCombinedAsTheirNamesDemand) {
  // In a kernel of 3 ns and one of 1 ns, each metric is 8 and 4.
  for (const auto& [metric, expected] :
       std::map<std::string, double>{{"a__b.sum", 12},
                                     {"A.Triage.a__b.sum", 12},
                                     {"a__b.sum.peak_sustained_elapsed", 12},
                                     {"inst_executed", 12},
                                     {"a__b.max", 8},
                                     {"launch__grid_size", 8},
                                     {"a__b.min", 4},
                                     {"launch__occupancy_limit_registers", 4},
                                     {"a__b.avg", 7},
                                     {"a__b.pct", 7},
                                     {"a__b.max_rate", 7},
                                     {"a__b.sum.per_second", 7},
                                     {"a__b.sum.peak_sustained", 7},
                                     {"a__b.max.pct_of_peak_sustained_active", 7}}) {
    const std::string start =
        R"("ID","gpu__time_duration.sum",")" + metric + "\"\n\"\"\n" + R"("0","3","8")" + "\n";
    const auto figures = [&](const char* row) {
      return profiling::parse_counters(start + row, {{"figure", metric}}).figures;
    };
    EXPECT_EQ(figures(R"("1","1","4")").at("figure"), expected) << metric;
    EXPECT_THAT(figures(R"("1","1","n/a")"), IsEmpty()) << metric;
  }
}

TEST(Counters, AreNeverZeroForWantOfAccess) {
  const profiling::Counts denied =
      profiling::parse_counters("==ERROR== ERR_NVGPUCTRPERM - no permission");
  EXPECT_TRUE(denied.denied);
  EXPECT_THAT(denied.why_missing, HasSubstr("NVreg_RestrictProfilingToAdminUsers=0"));
  for (const char* const log : {"", "==WARNING== No kernels were profiled.", "==ERROR== Unknown"}) {
    EXPECT_THAT(profiling::parse_counters(log).figures, IsEmpty());
    EXPECT_NE(profiling::parse_counters(log).why_missing, "");
  }
}

}  // namespace
}  // namespace ksweep
