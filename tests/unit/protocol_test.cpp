#include <gmock/gmock.h>

#include "harness/core/errors.h"
#include "harness/protocol/messages.h"

namespace ksweep::protocol {
namespace {

TEST(Protocol, KeepsTheTypesOfAxisValues) {
  const Case point{{"a", 1}, {"b", 1.0}, {"c", true}, {"d", "1"}};
  EXPECT_EQ(std::get<Prepare>(decode_request(encode(Prepare{.point = point}))).point, point);
}

TEST(Protocol, RejectsAnythingButAWholeReply) {
  for (const std::string& line :
       {std::string{}, std::string{"[]"},
        std::string{R"({"type":"ready","provenance":{},"method":"","shortest_sample_ns":1e30})"},
        std::string{R"({"type":"timings"})"},
        std::string{R"({"type":"timings","elapsed_ns":[null],"host_ns":[1]})"},
        std::string{R"({"type":"failure","outcome":"ok","evidence":"","fatal":false})"},
        std::string(100'000, '[')}) {
    EXPECT_THROW(decode_reply(line), FormatError) << line.substr(0, 80);
  }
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
