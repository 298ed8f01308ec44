#pragma once

#include <cmath>
#include <set>

#include "harness/tuning/space.h"

namespace ksweep::tuning {

/// A number is at most the value, or anything else equals it.
struct Test {
  std::string axis;
  Value value;
  bool is_exact = false;  ///< A number too must equal it.

  [[nodiscard]] bool is_equality() const { return is_exact || std::isnan(number_in(value)); }
  [[nodiscard]] bool is_met_by(const Case& sizes) const;
};

/// The first of a list of rules whose tests a shape passes gives its candidate. The last has none.
struct Rule {
  std::vector<Test> tests;
  Candidate candidate = 0;
};

/// A measured shape, and the regret of each candidate that is tied for the best there.
struct Example {
  Case sizes;
  std::map<Candidate, double> regrets;
  std::set<Candidate> failed;
};

/// Few rules that give each example one of its tied candidates. Among equals they take one that is
/// not `suspect`, then one that another rule has, and then the first. Regrets under `effect` are
/// equal. Of the sizes, those that are no `axes` are listed columns, and may be mere labels. Along
/// the `refined` one, a size between two measured ones gets what one of them gets.
std::vector<Rule> make_rules(const std::vector<Example>& examples,
                             const std::vector<std::string>& axes,
                             const std::vector<Candidate>& suspect, double effect,
                             const std::string& refined = "");

Candidate choose(const std::vector<Rule>& rules, const Case& sizes);

}  // namespace ksweep::tuning
