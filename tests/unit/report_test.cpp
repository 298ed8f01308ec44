#include "harness/report/report.h"

#include <gmock/gmock.h>

#include "harness/export/exports.h"
#include "harness/report/progress.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

std::string shown(double median_ns, double spread_ns, std::int64_t count = 100) {
  return format_time(
      median_ns,
      justified_digits({.median_ns = median_ns, .count = count, .spread_ns = spread_ns}));
}

Results one_case(Record record) {
  Results results{.header = {.plan = line_of(1)}};
  record.point = results.grid().at(0);
  results.records.emplace(0, std::move(record));
  return results;
}

TEST(Report, PrintsOnlyTheDigitsThatTheSpreadJustifies) {
  EXPECT_EQ(shown(1'234'567, 400'000), "1.2 ms");
  EXPECT_EQ(shown(1'234'567, 40'000), "1.23 ms");
  EXPECT_EQ(shown(1'234'567, 4'000), "1.235 ms");
  EXPECT_EQ(shown(1'234'567, 0), "1.235 ms");
  EXPECT_EQ(shown(1'234'567, 0, 3), "1.23 ms");
  EXPECT_EQ(shown(123'456, not_a_number, 1), "120 us");
}

TEST(Report, ChoosesUnitsAfterRounding) {
  EXPECT_EQ(format_time(999'700, 3), "1.00 ms");
  EXPECT_EQ(format_time(9.996, 3), "10.0 ns");
  EXPECT_EQ(format_time(0.314, 2), "0.31 ns");
  EXPECT_EQ(format_time(4321e9, 2), "4300 s");
  EXPECT_EQ(format_bytes(3 << 29), "1.50 GiB");
}

TEST(Report, CallsTheSpreadOfOneSampleUnknown) {
  const Results results =
      one_case({.outcome = Outcome::ok, .timing = Measurement{.median_ns = 5e6, .count = 1}});
  EXPECT_THAT(render_text(make_report(results), Colour::off),
              AllOf(HasSubstr("5.0 ms  unknown"), HasSubstr("unsteady, unchecked")));
}

TEST(Report, NeverShowsTheTimeOfAWrongAnswer) {
  const Results results =
      one_case({.outcome = Outcome::wrong, .timing = Measurement{.median_ns = 77e6, .count = 1}});
  for (const std::string& text :
       {render_text(make_report(results), Colour::off), to_csv(results), to_json_text(results)}) {
    EXPECT_THAT(text, AllOf(HasSubstr("wrong"), Not(HasSubstr("77"))));
  }
}

TEST(Report, KeepsAScenariosWordsAsText) {
  const Results results = one_case({.outcome = Outcome::error, .evidence = "=a|<b>\x1b[0m\nmore"});
  const Table table = make_report(results);
  EXPECT_THAT(render_text(table, Colour::off), Not(HasSubstr("\x1b")));
  EXPECT_THAT(render_text(table, Colour::on), HasSubstr("\x1b[31merror"));
  EXPECT_THAT(render_markdown(table), HasSubstr(R"(=a\|\<b\>)"));
  EXPECT_THAT(to_csv(results), HasSubstr(",'=a|<b>"));
}

TEST(Report, NamesTheGpuInCsvBesideAMetricOfThatName) {
  Results results = one_case({.outcome = Outcome::ok, .metrics = {{"device_name", 7}}});
  results.header.provenance = {{"device", "cuda:0"}, {"device_name", "H100"}};
  EXPECT_THAT(to_csv(results), AllOf(HasSubstr(",device_name,"), HasSubstr(",7,"),
                                     HasSubstr(",ksweep:device_name\n"), HasSubstr(",H100\n")));
}

TEST(Progress, WritesPlainLinesNowAndThenOffATerminal) {
  Progress progress{{.cases = 12}, 0};
  EXPECT_EQ(progress.advance({.outcome = Outcome::ok}, 1s), "");
  EXPECT_EQ(progress.advance({.outcome = Outcome::oom}, 20s), "2/12  ETA 1:40  1 ok, 1 oom\n");
  EXPECT_EQ(
      progress.advance({.point = {{"n", 3}}, .outcome = Outcome::crash, .evidence = "why"}, 21s),
      "crash: n=3: why\n");
}

TEST(Progress, RedrawsABarThatFitsTheTerminal) {
  const Pass resumed{.cases = 10, .finished = 4, .counts = {{Outcome::ok, 4}}};
  EXPECT_EQ((Progress{resumed, 80}.advance({.outcome = Outcome::ok}, 2s)),
            "\r\x1b[K[##########..........] 5/10  ETA 0:10  5 ok");
  EXPECT_EQ((Progress{resumed, 6}.advance({.outcome = Outcome::ok}, 2s)), "\r\x1b[K[####");
}

}  // namespace
}  // namespace ksweep::testing
