#include "harness/compare/files.h"

#include <fmt/format.h>

#include "harness/compare/tables.h"
#include "harness/core/json.h"

namespace ksweep::compare {
namespace {

std::string escaped(const std::string& bytes) {
  std::string result;
  for (const char letter : valid_utf8(bytes)) {
    if (std::string_view{"&<>\"\n\t"}.find(letter) != std::string_view::npos) {
      result += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      result +=
          static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;  // XML has no way to say these.
    }
  }
  return result;
}

}  // namespace

std::string to_junit(const Comparison& comparison, double allowed) {
  std::string cases;
  std::size_t failures = 0;
  std::size_t skipped = 0;
  for (const Pair& pair : comparison.pairs) {
    const std::string verdict = to_text(pair.verdict);
    cases += fmt::format(R"(    <testcase classname="{}" name="{}">)"
                         "\n      <properties>\n",
                         escaped(pair.arm), escaped(to_text(pair.point)));
    const auto property = [&cases](const char* name, const auto& value) {
      cases += fmt::format(R"(        <property name="{}" value="{}"/>)"
                           "\n",
                           name, value);
    };
    property("verdict", verdict);
    property("ratio", pair.ratio.value);
    property("low", pair.ratio.low);
    property("high", pair.ratio.high);
    property("replicates", pair.ratio.replicates);
    cases += "      </properties>\n";
    const bool fails = is_regression(pair, allowed);
    if (fails || pair.verdict > Verdict::same) {
      ++(fails ? failures : skipped);
      cases += fmt::format(
          R"(      <{} message="{}: {}"/>)"
          "\n",
          fails ? "failure" : "skipped", verdict,
          escaped(fmt::format("{} to {} {} {}", to_text(pair.before.outcome),
                              to_text(pair.after.outcome), ratio_text(pair.ratio), pair.note)));
    }
    cases += "    </testcase>\n";
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{}" tests="{}" failures="{}" errors="0" skipped="{}">
{}  </testsuite>
</testsuites>
)",
                     escaped(comparison.title), comparison.pairs.size(), failures, skipped, cases);
}

}  // namespace ksweep::compare
