#include "harness/compare/files.h"

#include <fmt/format.h>

#include "harness/compare/gate.h"
#include "harness/compare/pairs.h"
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

std::string property(const char* name, const auto& value) {
  return fmt::format(R"(        <property name="{}" value="{}"/>)"
                     "\n",
                     name, escaped(fmt::format("{}", value)));
}

std::string output_of(const Findings& findings) {
  if (findings.empty()) return "";
  const auto lines = map_each(findings, [](const Finding& one) {
    return fmt::format("{} ({}): {}", one.code, to_text(one.severity), first_line(one.text, 1000));
  });
  return "      <system-out>" + escaped(join(lines, "\n")) + "</system-out>\n";
}

/// JUnit's element for what became of a test. Empty for one that passed.
std::string element_for(const Pair& pair, const Ruling& ruling) {
  if (ruling.result == Ruling::Result::fails) return "failure";
  if (ruling.result == Ruling::Result::cannot_judge) return "error";
  return pair.verdict > Verdict::same ? "skipped" : "";
}

class Suite {
 public:
  void add(const std::string& classname, const std::string& name, const std::string& properties,
           const std::string& element, const std::string& message, const Findings& findings) {
    ++tests_;
    ++counts_[element];
    cases_ += fmt::format(R"(    <testcase classname="{}" name="{}">)"
                          "\n      <properties>\n{}      </properties>\n",
                          escaped(classname), escaped(name), properties);
    if (!element.empty()) {
      cases_ += fmt::format(R"(      <{} message="{}"/>)"
                            "\n",
                            element, escaped(message));
    }
    cases_ += output_of(findings) + "    </testcase>\n";
  }

  [[nodiscard]] bool has_passed() const {
    return !counts_.contains("failure") && !counts_.contains("error");
  }

  [[nodiscard]] std::string text(const std::string& title) const {
    return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="{}">
{}  </testsuite>
</testsuites>
)",
                       escaped(title), tests_, value_or(counts_, "failure"),
                       value_or(counts_, "error"), value_or(counts_, "skipped"), cases_);
  }

 private:
  std::string cases_;
  std::size_t tests_ = 0;
  std::map<std::string, std::size_t> counts_;  ///< By element.
};

}  // namespace

std::string to_junit(const Comparison& comparison, double allowed) {
  Suite suite;
  for (const Pair& pair : comparison.pairs) {
    const Ruling ruling = rule_on(pair, allowed);
    const std::string verdict = to_text(pair.verdict);
    suite.add(pair.arm, to_text(pair.point),
              property("verdict", verdict) + property("ratio", pair.ratio.value) +
                  property("low", pair.ratio.low) + property("high", pair.ratio.high) +
                  property("replicates", pair.ratio.replicates) +
                  property("doubts", join(doubts_of(pair), ",")),
              element_for(pair, ruling),
              fmt::format("{}: {} to {} {} {}", verdict, to_text(pair.before.outcome),
                          to_text(pair.after.outcome), ratio_text(pair.ratio),
                          ruling.reason.empty() ? note_of(pair) : ruling.reason),
              joined(findings_of(pair), comparison.findings));
  }
  // A report must not be green where the gate is not.
  if (const Ruling whole = rule_on(comparison, allowed);
      whole.result != Ruling::Result::passes && suite.has_passed())
    suite.add("ksweep", "the whole comparison", "", "error", whole.reason, comparison.findings);
  return suite.text(comparison.title);
}

}  // namespace ksweep::compare
