#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>

#include "harness/core/console.h"
#include "harness/core/files.h"
#include "harness/export/exports.h"
#include "harness/journal/schema.h"
#include "harness/nsight/metric_list.h"
#include "harness/nsight/nsight.h"
#include "harness/process/programs.h"
#include "harness/report/report.h"

namespace ksweep {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Names = std::vector<std::string>;

/// Each test is a process of its own, so none need restore the environment.
class Counting : public ::testing::Test {
 public:
  Counting() {
    fs::create_directories(directory);
    set("PATH", STAND_IN_NSIGHT ":" + std::string{variable("PATH")});
    set("STAND_IN_NCU_PASSES", "0");
  }
  Counting(const Counting&) = delete;
  Counting& operator=(const Counting&) = delete;
  ~Counting() override {
    std::error_code gone;
    fs::remove_all(directory, gone);
  }

  static void set(const char* name, const std::string& value) { ::setenv(name, value.c_str(), 1); }

  static Plan plan_of(const Names& metrics) {
    return {.grid = Grid{{{"n", {std::int64_t{1}}}}},
            .settings = {.counters = true, .counter = metrics}};
  }

  [[nodiscard]] Record count(const Names& metrics) const {
    const Plan plan = plan_of(metrics);
    Record record{.point = plan.grid.at(0), .outcome = Outcome::ok};
    counter_reader(plan, directory)(record, "cuda:0");
    EXPECT_TRUE(fs::is_empty(directory));
    return record;
  }

  void expect_refusal(const std::string& metric, const std::string& text) const {
    EXPECT_THAT([&] { return count({metric}); }, ThrowsMessage<InputError>(HasSubstr(text)));
  }

  const std::optional<fs::path> real_ncu = find_program("ncu");
  const fs::path directory =
      fs::temp_directory_path() / ("ksweep 100% " + std::to_string(::getpid()));
};

TEST_F(Counting, PutsANamedMetricIntoEveryExport) {
  const Names metrics{"lts__t_sector_hit_rate.pct", "dram__bytes.sum"};
  const Results results{.header = {.plan = plan_of(metrics)}, .records = {{0, count(metrics)}}};
  EXPECT_THAT(remarks_of(results.records.at(0)), IsEmpty());
  const std::string table = render_text(make_report(results), Colour::off);
  EXPECT_THAT(table, HasSubstr(" 1000024"));
  for (const std::string& text : {table, to_csv(results), to_json_text(results), to_pth(results)})
    EXPECT_THAT(text, HasSubstr("ncu_lts__t_sector_hit_rate.pct"));
  EXPECT_THAT(to_csv(results), HasSubstr(",80,1000024"));
}

TEST_F(Counting, KeepsTheOtherFiguresOfAChipWithoutDram) {
  set("STAND_IN_NCU_LACKS", "dram__bytes.sum");
  for (const char* const query : {"", "fails"}) {
    set("STAND_IN_NCU_QUERY", query);
    const Record record = count({});
    EXPECT_EQ(record.profile.size(), 3U);
    EXPECT_THAT(remarks_of(record), ElementsAre(HasSubstr("no value for dram__bytes.sum")));
  }
}

TEST_F(Counting, RefusesAMisspeltMetricWithTheNearest) {
  expect_refusal("dram__bytes_raed.sum", "did you mean 'dram__bytes_read.sum'");
  expect_refusal("lts__t_sector_hit_rate.sum", "did you mean 'lts__t_sector_hit_rate.pct'");
  expect_refusal("launch__register_per_thread", "did you mean 'launch__registers_per_thread'");
}

TEST_F(Counting, GoesOnIfNcuCannotListItsMetrics) {
  for (const char* const query : {"fails", "garbled"}) {
    set("STAND_IN_NCU_QUERY", query);
    const Record record =
        count({"no__such.sum", "launch__func_cache_config", "dram__bytes_read.sum"});
    EXPECT_EQ(record.profile.size(), 5U);
    EXPECT_THAT(remarks_of(record),
                ElementsAre(HasSubstr("no__such.sum, launch__func_cache_config")));
  }
}

TEST_F(Counting, TakesNoFigureFromAnNcuThatFailed) {
  set("STAND_IN_NCU_STATUS", "1");
  const Record record = count({"launch__func_cache_config"});
  EXPECT_THAT(record.profile, IsEmpty());
  EXPECT_THAT(remarks_of(record), ElementsAre(HasSubstr("ncu failed")));
}

TEST_F(Counting, ReadsTheListsOfTheRealNcu) {
  if (!real_ncu) GTEST_SKIP() << "Nsight Compute is not installed";
  const fs::path wrapper = directory / "ncu";
  replace_file(wrapper,
               "#!/bin/sh\nexec " + shell_text({real_ncu.value_or("")}) + " \"$@\" --chip ga10b\n");
  fs::permissions(wrapper, fs::perms::owner_all);
  const Names present{"lts__t_sector_hit_rate.pct", "launch__grid_size", "inst_executed"};
  const Names absent{"dram__bytes.sum", "sm__throughput.avg", "launch__gird_size",
                     "lts__t_setcors.sum"};
  Names all = present;
  all.insert(all.end(), absent.begin(), absent.end());
  const MetricList list{wrapper, directory / "listing", all};
  for (const std::string& metric : present) EXPECT_FALSE(list.lacks(metric)) << metric;
  for (const std::string& metric : absent) EXPECT_TRUE(list.lacks(metric)) << metric;
  EXPECT_THAT([&] { list.require(absent.back()); },
              ThrowsMessage<InputError>(HasSubstr("'lts__t_sectors.sum'")));
}

TEST_F(Counting, StoresItsMetricsOnlyIfThereAreAny) {
  EXPECT_THAT(dump(encode_header({.plan = plan_of({})})), Not(HasSubstr("\"counter\"")));
  const Plan stored =
      decode_header(encode_header({.plan = plan_of({"a__b.sum", "a__c.sum"})})).plan;
  EXPECT_THAT(differences(stored, plan_of({"a__c.sum", "a__b.sum"})), IsEmpty());
  EXPECT_THAT(differences(stored, plan_of({})),
              ElementsAre("--counter was a__b.sum,a__c.sum, now unset"));
}

}  // namespace
}  // namespace ksweep
