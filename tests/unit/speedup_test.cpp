#include <gmock/gmock.h>

#include "harness/compare/speedups.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/report.h"

namespace ksweep::compare {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Record timed(double median, double error = 1e-7) {
  return {.outcome = Outcome::ok,
          .timing = Measurement{.median_ns = median,
                                .count = 20,
                                .spread_ns = median / 10,
                                .steady = true,
                                .q1_ns = median * 0.95,
                                .q3_ns = median * 1.05},
          .checked = true,
          .error = error};
}

Pair against_a_millisecond(std::int64_t n, const char* arm, const Record& record) {
  const double ratio = record.timing ? record.timing->median_ns / 1e6 : not_a_number;
  return {.point = {{"n", n}},
          .arm = arm,
          .before = timed(1e6),
          .after = record,
          .ratio = {.value = ratio}};
}

TEST(Speedups, NameTheFastestAndItsTiesMarkDoubtsAndAverageOnlyTimes) {
  Record unsteady = timed(2e6);
  unsteady.timing->steady = false;
  const Comparison comparison{
      .baseline = "aten",
      .axes = {"n"},
      .effect = 0.02,
      .pairs = {against_a_millisecond(1, "a", timed(1e6 / 32, 3e-6)),
                against_a_millisecond(1, "b", timed(1e6 / 30)),
                against_a_millisecond(2, "a", unsteady),
                against_a_millisecond(2, "b", {.outcome = Outcome::wrong, .error = 0.5})}};
  EXPECT_THAT(map_each(make_speedup_table(comparison).rows, &Table::Row::cells),
              ElementsAre(ElementsAre("1", "1.00 ms", "32x", "30x", "a or b"),
                          ElementsAre("2", "1.00 ms", "0.50x ?", "wrong", "aten"),
                          ElementsAre("geomean", "", "4.0x ?", "30x (1 of 2)", ""),
                          ElementsAre("max error", "1.0e-07", "3.0e-06", "5.0e-01", "")));
  const std::string markdown = render_markdown(make_speedup_table(comparison));
  const std::size_t start = markdown.rfind("|\n");
  const std::string footer = markdown.substr(start + 2, markdown.find("<details>") - start - 2);
  EXPECT_THAT(filter(split(footer, '\n'), [](const std::string& line) { return !line.empty(); }),
              ElementsAre(HasSubstr("speed-up over aten"), HasSubstr("in doubt: unsteady (1)")));
}

TEST(Speedups, NameNoSoleFastestOnASmallLeadInOneReplicate) {
  const auto fastest = [](double median) {
    Pair pair = against_a_millisecond(1, "a", timed(median));
    for (Record* const record : {&pair.before, &pair.after}) {
      Measurement& timing = record->timing.value();
      timing.q1_ns = timing.q3_ns = timing.median_ns;
    }
    const Comparison comparison{.baseline = "aten", .axes = {"n"}, .effect = 0.02, .pairs = {pair}};
    return make_speedup_table(comparison).rows.at(0).cells.back();
  };
  EXPECT_EQ(fastest(0.95e6), "a or aten");
  EXPECT_EQ(fastest(0.85e6), "a");
}

TEST(Speedups, MarkAFactorWhoseBaselineIsInDoubt) {
  Pair pair = against_a_millisecond(1, "a", timed(1e5));
  pair.before.timing.value().steady = false;
  const Comparison comparison{.baseline = "aten", .axes = {"n"}, .pairs = {pair}};
  EXPECT_EQ(make_speedup_table(comparison).rows.at(0).cells.at(2), "10x ?");
}

TEST(Speedups, NameNoFastestBesideATimeThatCannotBeCompared) {
  Pair unlike = against_a_millisecond(1, "a", timed(1e3));
  unlike.is_unlike = true;
  const Comparison comparison{.baseline = "aten", .axes = {"n"}, .pairs = {unlike}};
  EXPECT_EQ(make_speedup_table(comparison).rows.at(0).cells.back(), "not judged");
}

TEST(Speedups, HaveTwoDigitsOrEnoughToShowTwoPercent) {
  EXPECT_THAT(map_each(std::vector{23.14, 1.024, 0.0432, 0.996, 1.999, 9.97, 1234.0}, factor_text),
              ElementsAre("23x", "1.02x", "0.043x", "1.00x", "2.0x", "10x", "1234x"));
}

}  // namespace
}  // namespace ksweep::compare
