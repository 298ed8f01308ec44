// Seeded properties of ranges, shards and journals. tests/e2e/test_formats.py has those of .pth.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "harness/cases/shards.h"
#include "harness/cases/values.h"
#include "harness/core/files.h"
#include "harness/expression/distributions.h"
#include "harness/journal/journal.h"
#include "tests/support/expectations.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

TEST(Properties, ARangeHoldsEveryStepUpToItsEndAndReadsBackAsAList) {
  Random random{1};
  const Axis axis = size_axis("n", {});
  for (int trial = 0; trial < 500; ++trial) {
    const bool geometric = trial % 2 == 0;
    const std::int64_t first = random.between(1, std::int64_t{1} << random.between(0, 61));
    const std::int64_t step = random.between(geometric ? 2 : 1, 9);
    const std::int64_t last =
        geometric ? random.between(first, std::int64_t{1} << 62) : first + random.between(0, 99);
    const std::string text = fmt::format("{}..{}:{}{}", first, last, geometric ? 'x' : '+', step);
    std::vector<Value> expected{first};
    for (std::int64_t value = first; value <= (geometric ? last / step : last - step);) {
      expected.emplace_back(value = geometric ? value * step : value + step);
    }
    ASSERT_EQ(parse_values(axis, {.items = {text}}), expected) << text;
    const std::string twice = fmt::format("{},{}", fmt::join(to_texts(expected), ","), text);
    ASSERT_EQ(parse_values(axis, {.items = {twice}}), expected) << text;
  }
}

Plan random_plan(Random& random) {
  std::vector<Dimension> axes{{"impl", {"a", "b", "c"}}};
  for (const char* const name : {"d", "r"}) {
    Dimension& axis = axes.emplace_back(Dimension{.name = name, .monotone = true});
    for (std::int64_t power = random.between(0, 17); power >= 0; power -= random.between(1, 3))
      axis.values.emplace_back(std::int64_t{1} << power);
  }
  std::swap(axes[0], axes[random.between(0, 2)]);
  return {.scenario = "fake", .grid = Grid{axes, {at_most("r", "d")}}};
}

TEST(Properties, ShardsPartitionTheCellsAndAreBalancedToWithinOne) {
  Random random{2};
  for (int trial = 0; trial < 40; ++trial) {
    const Plan plan = random_plan(random);
    const std::vector<Cell> cells = make_cells(plan);
    const std::int64_t count = random.between(1, 7);
    std::multiset<Cell> dealt;
    std::vector<double> loads(count);
    double dearest = 0;
    for (std::int64_t index = 0; index < count; ++index) {
      for (const Cell& cell : take_shard(plan.grid, cells, {index, count})) {
        dealt.insert(cell);
        ASSERT_EQ(cell.size(), 3U);
        const double cost = 3 * estimated_cost(plan.grid, cell[0]);
        loads[index] += cost;
        dearest = std::max(dearest, cost);
      }
    }
    ASSERT_EQ(dealt, std::multiset(cells.begin(), cells.end()));
    ASSERT_LE(std::ranges::max(loads) - std::ranges::min(loads), dearest + 1e-9);
  }
}

TEST(Properties, DamageToAnyByteCostsOnlyItsLinesAndNeverChangesARecord) {
  Random random{3};
  const ScratchDirectory scratch;
  const Header header{.plan = line_of(8)};
  std::vector<Record> written;
  JournalWriter writer{scratch.path() / "journal.jsonl", header};
  for (std::size_t index = 0; index < 8; ++index) {
    Record& record = written.emplace_back(Record{.point = header.plan.grid.at(index),
                                                 .outcome = static_cast<Outcome>(index % 6),
                                                 .error = random.unit()});
    for (int i = 0; i < 20; ++i) record.evidence += static_cast<char>(random.between(0, 127));
    writer.append(record);
  }
  const std::string whole = read_file(scratch.path() / "journal.jsonl");
  for (int trial = 0; trial < 150; ++trial) {
    std::string bytes = whole;
    char& byte = bytes[random.between(static_cast<std::int64_t>(whole.find('\n')) + 1,
                                      std::ssize(whole) - 2)];
    const bool joins_two = byte == '\n';
    byte = static_cast<char>(byte ^ random.between(1, 255));
    scratch.write("journal.jsonl", bytes);
    const JournalContents contents = read_journals(scratch.path(), Samples::keep);
    ASSERT_EQ(contents.results->records.size(), joins_two ? 6U : 7U);
    ASSERT_FALSE(contents.warnings.empty());
    for (const auto& [index, record] : contents.results->records) {
      ASSERT_EQ(std::tie(record.outcome, record.error, record.evidence),
                std::tie(written[index].outcome, written[index].error, written[index].evidence));
    }
  }
}

}  // namespace
}  // namespace ksweep::testing
