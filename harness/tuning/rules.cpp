#include "harness/tuning/rules.h"

#include <array>
#include <cmath>

#include "harness/core/ranges.h"

namespace ksweep::tuning {
namespace {

using Examples = std::vector<const Example*>;

/// For each candidate, at how many of the examples it is tied, and the sum of its regrets there.
std::map<Candidate, std::pair<std::size_t, double>> tally(const Examples& examples) {
  std::map<Candidate, std::pair<std::size_t, double>> sums;
  for (const Example* const example : examples) {
    for (const auto& [candidate, regret] : example->regrets) {
      ++sums[candidate].first;
      sums[candidate].second += regret;
    }
  }
  return sums;
}

/// How far they are from needing one rule: the candidates that a greedy cover takes, the examples
/// that its first leaves, and its regret.
std::array<double, 3> disorder(Examples examples) {
  std::array<double, 3> cost{};
  while (!examples.empty()) {
    const auto sums = tally(examples);
    const auto best = std::ranges::min_element(sums, {}, [](const auto& one) {
      return std::pair{-static_cast<double>(one.second.first), one.second.second};
    });
    std::erase_if(examples, [&](const Example* one) { return one->regrets.contains(best->first); });
    cost = {cost[0] + 1, cost[0] == 0 ? static_cast<double>(examples.size()) : cost[1],
            cost[2] + best->second.second};
  }
  return cost;
}

/// Sizes grow by factors, so this is their geometric mean.
Value between(const Value& low, const Value& high) {
  const double first = number_in(low);
  const double second = number_in(high);
  const double middle = first > 0 ? std::sqrt(first) * std::sqrt(second) : (first + second) / 2;
  if (!std::holds_alternative<std::int64_t>(low) || !std::holds_alternative<std::int64_t>(high))
    return middle;
  return std::clamp(static_cast<std::int64_t>(std::min(middle, 0x1p62)),
                    std::get<std::int64_t>(low), std::get<std::int64_t>(high) - 1);
}

/// Whether a candidate that is tied at one value of that size failed at the other.
bool stops_running(const Examples& examples, std::size_t place, const Value& from,
                   const Value& to) {
  const Examples there =
      filter(examples, [&](const Example* one) { return one->sizes[place].second == from; });
  const std::vector<Candidate> tied = keys_of(tally(there));
  return std::ranges::any_of(examples, [&](const Example* one) {
    return one->sizes[place].second == to &&
           std::ranges::any_of(tied, [one](Candidate each) { return one->failed.contains(each); });
  });
}

/// No size goes to a candidate beyond the last at which it ran, toward one at which it failed.
Value threshold(const Examples& examples, std::size_t place, const Value& low, const Value& high) {
  if (stops_running(examples, place, low, high)) return low;
  if (!stops_running(examples, place, high, low)) return between(low, high);
  if (const auto* const whole = std::get_if<std::int64_t>(&high);
      whole != nullptr && std::holds_alternative<std::int64_t>(low))
    return *whole - 1;
  return std::nextafter(number_in(high), number_in(low));
}

std::vector<Test> tests_along(const Examples& examples, std::size_t place) {
  std::set<Value> distinct;
  for (const Example* const example : examples) distinct.insert(example->sizes[place].second);
  std::vector<Value> values{distinct.begin(), distinct.end()};
  const std::string& axis = examples[0]->sizes[place].first;
  std::vector<Test> tests;
  if (std::ranges::any_of(values,
                          [](const Value& value) { return std::isnan(number_in(value)); })) {
    for (const Value& value : values) {
      if (values.size() > 1 && std::isnan(number_in(value))) tests.push_back({axis, value});
    }
    return tests;
  }
  std::ranges::sort(values, {}, number_in);
  for (std::size_t i = 1; i < values.size(); ++i)
    tests.push_back({axis, threshold(examples, place, values[i - 1], values[i])});
  return tests;
}

std::array<Examples, 2> divide(const Examples& examples, const Test& test) {
  std::array<Examples, 2> sides;
  for (const Example* const example : examples)
    sides.at(test.is_met_by(example->sizes) ? 0 : 1).push_back(example);
  return sides;
}

/// A label's text says nothing of other shapes, so it is the last resort.
bool is_label(const Test& test) {
  return std::holds_alternative<std::string>(test.value) && test.axis != "dtype" &&
         test.axis != "pass" && test.axis != "op";
}

/// The values of their other sizes.
std::set<Case> lines_along(const Examples& examples, const std::string& axis) {
  std::set<Case> lines;
  for (const Example* const example : examples) lines.insert(without(example->sizes, {axis}));
  return lines;
}

/// Whether it takes every shape that the other rule takes.
bool covers(const Rule& rule, const Rule& other) {
  const auto is_implied = [&](const Test& test) {
    return std::ranges::any_of(other.tests, [&](const Test& own) {
      return own.axis == test.axis && test.is_met_by({{own.axis, own.value}});
    });
  };
  return std::ranges::all_of(rule.tests, is_implied);
}

class RuleMaker {
 public:
  RuleMaker(const std::vector<Candidate>& suspect, double effect, std::vector<std::string> axes,
            std::string refined)
      : suspect_(&suspect), effect_(effect), axes_(std::move(axes)), refined_(std::move(refined)) {}

  /// A decision tree, in which a later rule need not repeat that an earlier one's test failed.
  void add_rules(const Examples& examples, std::vector<Test> tests) {
    const std::optional<Test> test = disorder(examples)[0] > 1 ? best_test(examples) : std::nullopt;
    if (!test) {
      rules.push_back({std::move(tests), best_candidate(examples)});
      return;
    }
    const auto [passing, failing] = divide(examples, *test);
    std::vector<Test> narrower = tests;
    std::erase_if(narrower, [&](const Test& one) { return one.axis == test->axis; });
    narrower.push_back(*test);
    add_rules(passing, std::move(narrower));
    add_rules(failing, std::move(tests));
  }

  std::vector<Rule> rules;

 private:
  [[nodiscard]] std::optional<Test> best_test(const Examples& examples) const {
    std::optional<Test> best;
    std::array<double, 4> least{};
    for (std::size_t place = 0; place < examples[0]->sizes.size(); ++place) {
      for (const Test& test : tests_along(examples, place)) {
        const auto [passing, failing] = divide(examples, test);
        if (passing.empty() || failing.empty()) continue;
        // A line with no example on one side would get there what won on other lines.
        if (test.axis == refined_ &&
            lines_along(passing, refined_) != lines_along(failing, refined_))
          continue;
        const auto first = disorder(passing);
        const auto second = disorder(failing);
        const std::array cost{is_label(test) && !contains(axes_, test.axis) ? 1.0 : 0.0,
                              first[0] + second[0], first[1] + second[1], first[2] + second[2]};
        if (!best || cost < least) std::tie(best, least) = std::pair{test, cost};
      }
    }
    return best;
  }

  [[nodiscard]] Candidate best_candidate(const Examples& examples) const {
    const auto key = [&](const auto& entry) {
      const auto [count, sum] = entry.second;
      const double regret = sum / static_cast<double>(count);
      return std::tuple{examples.size() - count, contains(*suspect_, entry.first),
                        regret < effect_ ? 0 : regret,
                        !contains(rules, entry.first, &Rule::candidate), entry.first};
    };
    const auto sums = tally(examples);
    return std::ranges::min_element(sums, {}, key)->first;
  }

  const std::vector<Candidate>* suspect_;
  double effect_;
  std::vector<std::string> axes_;
  std::string refined_;
};

}  // namespace

bool Test::is_met_by(const Case& sizes) const {
  const Value& given = *find_value(sizes, axis);
  return is_equality() ? given == value : number_in(given) <= number_in(value);
}

std::vector<Rule> make_rules(const std::vector<Example>& examples,
                             const std::vector<std::string>& axes,
                             const std::vector<Candidate>& suspect, double effect,
                             const std::string& refined) {
  if (examples.empty()) return {};
  RuleMaker maker{suspect, effect, axes, refined};
  maker.add_rules(map_each(examples, [](const Example& one) { return &one; }), {});
  std::vector<Rule>& rules = maker.rules;
  for (auto i = std::ssize(rules) - 2; i >= 0; --i) {
    const auto own = rules.begin() + i;
    const auto unlike = std::find_if(
        own, rules.end(), [&](const Rule& rule) { return rule.candidate != own->candidate; });
    if (std::any_of(own + 1, unlike, [&](const Rule& rule) { return covers(rule, *own); }))
      rules.erase(own);
  }
  return std::move(rules);
}

Candidate choose(const std::vector<Rule>& rules, const Case& sizes) {
  const auto is_met = [&](const Test& test) { return test.is_met_by(sizes); };
  const auto applies = [&](const Rule& rule) { return std::ranges::all_of(rule.tests, is_met); };
  return std::ranges::find_if(rules, applies)->candidate;
}

}  // namespace ksweep::tuning
