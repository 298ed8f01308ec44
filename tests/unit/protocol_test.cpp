#include <gmock/gmock.h>

#include "harness/core/errors.h"
#include "harness/protocol/messages.h"

namespace ksweep::protocol {
namespace {

TEST(Protocol, KeepsTheTypesOfAxisValues) {
  const Case point{{"a", 1}, {"b", 1.0}, {"c", true}, {"d", "1"}};
  EXPECT_EQ(std::get<Prepare>(decode_request(encode(Prepare{.point = point}))).point, point);
}

/// Whether a worker's line would be taken as the reply to one sample.
bool is_taken(const std::string& line) {
  try {
    return answers(decode_reply(line), Measure{});
  } catch (const FormatError&) {
    return false;
  }
}

TEST(Protocol, RejectsASoundReplyWithOneFlaw) {
  const std::string timings = encode(Timings{{1}, {2}, 3});
  const std::string failure = encode(Failure{.outcome = Outcome::oom});
  for (const auto& [sound, part, flaw] : std::vector<std::array<std::string, 3>>{
           {timings, "[1.0]", "[null]"},
           {timings, "[1.0]", R"(["inf"])"},
           {timings, ":3,", ":1e30,"},
           {timings, "host_ns", "other_ns"},
           {timings, "untimed_ns", "untimed"},
           {timings, R"("timings")", R"("times")"},
           {timings, R"("gpus")",
            R"("deep":)" + std::string(40, '[') + std::string(40, ']') + R"(,"gpus")"},
           {failure, "oom", "ok"},
           {failure, "oom", "crash"},
           {failure, "oom", "full"}}) {
    ASSERT_TRUE(is_taken(sound));
    EXPECT_FALSE(is_taken(std::string{sound}.replace(sound.find(part), part.size(), flaw))) << flaw;
  }
  EXPECT_FALSE(is_taken("") || is_taken("[]"));
}

TEST(Protocol, AReplyMayLeaveOutItsDefaults) {
  const auto failure = std::get<Failure>(decode_reply(R"({"type":"failure","evidence":"why"})"));
  EXPECT_EQ(failure.evidence, "why");
  EXPECT_EQ(failure.outcome, Outcome::error);
}

TEST(Protocol, TimingsMustBeTheOnesAskedFor) {
  const Measure two{.samples = 2};
  EXPECT_TRUE(answers(Timings{{1, 2}, {1, 2}}, two));
  EXPECT_FALSE(answers(Timings{{1}, {1}}, two));
  EXPECT_FALSE(answers(Timings{{1, -2}, {1, 2}}, two));
  EXPECT_FALSE(answers(Done{}, two));
}

}  // namespace
}  // namespace ksweep::protocol
