#include "harness/journal/journal.h"

#include <algorithm>
#include <cmath>

#include "harness/core/checksum.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/journal/run_directory.h"
#include "tests/support/expectations.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Journal : public ::testing::Test {
 protected:
  [[nodiscard]] Record passed(std::size_t index) const {
    return {.point = header.plan.grid.at(index), .outcome = Outcome::ok};
  }
  [[nodiscard]] JournalWriter open() const { return {path, header}; }
  [[nodiscard]] JournalContents read() const {
    return read_journals(scratch.path(), Samples::keep);
  }
  [[nodiscard]] std::string three_records() const {
    JournalWriter writer = open();
    for (std::size_t i = 0; i < 3; ++i) writer.append(passed(i));
    return read_file(path);
  }

  ScratchDirectory scratch;
  std::filesystem::path path = scratch.path() / "journal.jsonl";
  Header header{.plan = line_of(4, {.samples = 3, .seed = 7}), .provenance = {{"torch", "2.11"}}};
};

TEST(Checksum, MatchesThePublishedCheckValues) {
  EXPECT_EQ(fingerprint_text("a"), "af63dc4c8601ec8c");
}

TEST_F(Journal, KeepsARecordExactly) {
  Record record = passed(2);
  record.timing = {.median_ns = 0.1, .peak_bytes = 1LL << 40, .method = "m"};
  record.timing->samples_ns = {1.0 / 3, 1e-300};
  record.error = INFINITY;
  record.evidence = "two\nlines \xff";
  record.inferred_from = passed(0).point;
  open().append(record);

  const Results results = *read().results;
  const Record back = results.at(2);
  EXPECT_EQ(back.timing->samples_ns, record.timing->samples_ns);
  EXPECT_EQ(back.timing->peak_bytes, 1LL << 40);
  EXPECT_TRUE(std::isnan(back.timing->spread_ns));
  EXPECT_EQ(back.error, INFINITY);
  EXPECT_EQ(back.evidence, "two\nlines \xEF\xBF\xBD");
  EXPECT_EQ(back.inferred_from, record.inferred_from);
  EXPECT_EQ(to_text(results.counts()), "1 ok, 3 pending");
  EXPECT_THAT(differences(results.header.plan, header.plan), ElementsAre());
}

TEST_F(Journal, CutAtAnyByteKeepsItsWholeRecordsAndResumes) {
  const std::string whole = three_records();
  for (std::size_t length = 0; length < whole.size(); ++length) {
    scratch.write("journal.jsonl", whole.substr(0, length));
    // A record that lacks only its newline is whole.
    const auto lines =
        static_cast<std::size_t>(std::ranges::count(whole.substr(0, length + 1), '\n'));
    const JournalContents cut = read();
    ASSERT_EQ(cut.results ? cut.results->records.size() + 1 : 0, lines) << length;

    open().append(passed(3));
    const JournalContents resumed = read();
    ASSERT_EQ(resumed.results->records.size(), std::max<std::size_t>(lines, 1)) << length;
    ASSERT_THAT(resumed.warnings, ElementsAre()) << length;
  }
}

TEST_F(Journal, NamesADamagedLineAndKeepsTheRest) {
  std::string bytes = three_records();
  bytes.replace(bytes.find(R"("n":2)"), 5, R"("n":4)");
  scratch.write("journal.jsonl", bytes);
  EXPECT_THAT(read().warnings, ElementsAre(HasSubstr("journal.jsonl:3 is damaged")));
  EXPECT_EQ(to_text(read().results->counts()), "2 ok, 2 pending");
}

TEST_F(Journal, TheLastRecordOfACaseCounts) {
  open().append({.point = passed(0).point, .outcome = Outcome::crash});
  open().append(passed(0));
  EXPECT_EQ(read().results->at(0).outcome, Outcome::ok);
}

TEST_F(Journal, JoinsOthersOfTheSameSweepOnly) {
  open().append(passed(0));
  JournalWriter{scratch.path() / "journal-1.jsonl", header}.append(passed(1));
  EXPECT_EQ(read().results->records.size(), 2U);
  header.plan.settings.seed = 8;
  JournalWriter{scratch.path() / "journal-2.jsonl", header}.append(passed(2));
  EXPECT_THAT(refusal<InputError>([&] { return read(); }), HasSubstr("--seed was 7, now 8"));
}

TEST_F(Journal, IsReadOnFromWhereItWasLeft) {
  const std::string whole = three_records();
  for (std::size_t length = 0; length < whole.size(); length += 7) {
    scratch.write("journal.jsonl", whole.substr(0, length));
    JournalContents contents = read();
    scratch.write("journal.jsonl", whole);
    contents = read_journals(scratch.path(), Samples::keep, std::move(contents));
    ASSERT_EQ(contents.results->records.size(), 3U) << length;
    ASSERT_THAT(contents.warnings, ElementsAre()) << length;
  }
}

TEST_F(Journal, ThatIsSomebodyElsesFileIsRefused) {
  scratch.write("journal.jsonl", R"({"dear": "diary"})");
  EXPECT_THAT(refusal<InputError>([&] { return read(); }), HasSubstr("not the header"));
}

TEST_F(Journal, StopsTheRunIfItIsDeleted) {
  JournalWriter writer = open();
  std::filesystem::remove(path);
  EXPECT_THAT(refusal<MachineError>([&] { writer.append(passed(0)); }), HasSubstr("deleted"));
}

TEST_F(Journal, HasOneWriterAtATime) {
  {
    const RunDirectory first{scratch.path()};
    EXPECT_THAT(refusal<InputError>([&] { return RunDirectory{scratch.path()}; }),
                HasSubstr("another ksweep run"));
  }
  EXPECT_NO_THROW(RunDirectory{scratch.path()});
}

}  // namespace
}  // namespace ksweep::testing
