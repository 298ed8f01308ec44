// Findings and figures: how they are found, merged, stored and migrated.

#include <gmock/gmock.h>

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/journal/schema.h"
#include "harness/sampling/stalls.h"

namespace ksweep {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Record sound_record() {
  return {.outcome = Outcome::ok,
          .timing = Measurement{.median_ns = 100, .count = 10, .iterations = 1, .steady = true},
          .checked = true};
}

std::vector<std::string> codes_of(const Record& record) {
  return map_each(findings_of(record), &Finding::code);
}

TEST(Findings, EachCodeIsDeclaredOnceAndEachDoubtHasAMeaning) {
  for (const FindingKind& kind : finding_kinds) {
    EXPECT_EQ(kind_of(kind.code), &kind);
    EXPECT_TRUE(kind.severity != Severity::doubt || !kind.meaning.empty()) << kind.code;
  }
}

TEST(Findings, ThoseOfALaterReplicateSurviveTheMerge) {
  Record first = sound_record();
  Record second = sound_record();
  first.findings = {finding("retimed", "twice")};
  second.findings = {finding("retimed", "thrice"), finding("packed inputs"),
                     finding("check timeout", "too slow")};
  second.checked = false;
  const Record merged = merge_replicates({&first, &second});
  EXPECT_THAT(codes_of(merged),
              ElementsAre("unchecked", "retimed", "packed inputs", "check timeout"));
  EXPECT_EQ(evidence_of(merged), "too slow");
}

TEST(Findings, OneUnsteadyReplicateAmongSteadyOnesIsNoDoubt) {
  const Record steady = sound_record();
  Record unsteady = sound_record();
  unsteady.timing.value().steady = false;
  EXPECT_THAT(doubts_of(merge_replicates({&steady, &unsteady, &steady})), IsEmpty());
  EXPECT_THAT(doubts_of(merge_replicates({&unsteady, &unsteady, &steady})),
              ElementsAre("unsteady"));
}

TEST(Findings, ACodeOfALaterReleaseIsKept) {
  Record record = sound_record();
  record.findings = {{"haunted", Severity::doubt, "a ghost"}};
  EXPECT_THAT(doubts_of(decode_record(encode_record(record))), ElementsAre("haunted"));
}

TEST(Figures, AJournalMayLackAnyButTheTime) {
  Record record = sound_record();
  record.timing.value().samples_ns = {100};
  const Json whole = encode_record(record);
#define KSWEEP_NAME(type, member, initial, rule, column) #member,
  for (const std::string figure : {KSWEEP_FIGURES(KSWEEP_NAME)}) {
    Json json = whole;
    ASSERT_EQ(json["timing"].erase(figure), 1U);
    if (figure == "median_ns") continue;
    EXPECT_EQ(time_ns(decode_record(json)), 100) << figure;
  }
#undef KSWEEP_NAME
}

TEST(Figures, TheMeanOfReplicatesIsThatOfAllTheirCalls) {
  Record few = sound_record();
  Record many = sound_record();
  few.timing.value().mean_ns = 500;
  many.timing.value().mean_ns = 100;
  many.timing.value().iterations = 3;
  const Measurement merged = merge_replicates({&few, &many}).timing.value();
  EXPECT_EQ(merged.mean_ns, 200);
  EXPECT_EQ(merged.count, 20);
  EXPECT_EQ(merged.replicates, 2);
}

TEST(Migration, GivesTheSentencesOfTheFirstReleaseTheirCodes) {
  const auto migrated = [](bool checked, const char* evidence, std::vector<std::string> remarks) {
    Json json = encode_record(sound_record());
    json.erase("findings");
    json.update({{"checked", checked}, {"evidence", evidence}, {"remarks", remarks}});
    const Record record = decode_record(json);
    EXPECT_EQ(evidence_of(record), evidence);
    EXPECT_EQ(remarks_of(record), remarks);
    return codes_of(record);
  };
  EXPECT_THAT(migrated(false, "check: timeout: pass a longer --check-timeout", {}),
              ElementsAre("unchecked", "check timeout"));
  EXPECT_THAT(migrated(false, "it has no reference", {}), ElementsAre("unchecked", "no check"));
  EXPECT_THAT(migrated(false, "the reference is random", {}),
              ElementsAre("unchecked", "undecidable"));
  EXPECT_THAT(migrated(true, "",
                       {"it does not follow new values of input 1, as if packed beforehand", "x"}),
              ElementsAre("packed inputs", "remark"));
}

TEST(Stalls, AreTheWorksOwnAndNotTheMachines) {
  std::vector<double> samples(40, 100);
  std::vector<double> interrupted(40, 0);
  samples[3] = samples[17] = 2100;
  samples[9] = 220;  // As a busy neighbour on the same core can make it.
  Stalls found = find_stalls(samples, interrupted);
  EXPECT_EQ(found.count, 2);
  EXPECT_NEAR(found.stalled_ns, 100, 1e-9);
  EXPECT_NEAR(found.mean_ns, 203, 1e-9);
  EXPECT_THAT(without_interruptions(samples, found.mean_ns),
              ::testing::Pointwise(::testing::DoubleNear(1e-6), samples));

  interrupted[3] = interrupted[17] = 2000.0 / 2100;
  found = find_stalls(samples, interrupted);
  EXPECT_EQ(found.count, 0);
  EXPECT_NEAR(found.mean_ns, 103, 1e-9);
  const std::vector<double> own = without_interruptions(samples, found.mean_ns);
  EXPECT_NEAR(own[3], 100, 1e-6);
  EXPECT_EQ(own[9], 220);
}

}  // namespace
}  // namespace ksweep
