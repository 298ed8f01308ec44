#include "harness/expression/distributions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "harness/core/errors.h"

namespace ksweep {
namespace {

std::vector<Datum> exactly(std::size_t count, const Expression& call, const Scope& scope) {
  std::vector<Datum> given = evaluate_arguments(call, scope).positional;
  if (given.size() != count) {
    throw InputError("{}() takes {}", call.text,
                     count == 1 ? "one argument" : "its least and its greatest value");
  }
  if (count == 2 && as_real(given[0], "a bound") > as_real(given[1], "a bound")) {
    throw InputError(call.text + "() runs backward; give its least value first");
  }
  return given;
}

std::pair<std::int64_t, std::int64_t> positive_bounds(const Expression& call, const Scope& scope) {
  const std::vector<Datum> given = exactly(2, call, scope);
  const std::int64_t least = as_integer(given[0], "a bound");
  const std::int64_t most = as_integer(given[1], "a bound");
  if (least < 1 || most > std::int64_t{1} << 62) {
    throw InputError(call.text + "() must lie between 1 and 2**62");
  }
  return {least, most};
}

Datum uniform(const Expression& call, const Scope& scope, Random& random) {
  const std::vector<Datum> given = exactly(2, call, scope);
  const Value least = as_value(given[0], "a bound");
  const Value most = as_value(given[1], "a bound");
  if (std::holds_alternative<std::int64_t>(least) && std::holds_alternative<std::int64_t>(most)) {
    return {random.between(std::get<std::int64_t>(least), std::get<std::int64_t>(most))};
  }
  return {std::lerp(as_real(given[0], "a bound"), as_real(given[1], "a bound"), random.unit())};
}

Datum log_uniform(const Expression& call, const Scope& scope, Random& random) {
  const auto [least, most] = positive_bounds(call, scope);
  const double power = std::lerp(std::log2(least), std::log2(most + 1), random.unit());
  return {std::clamp(static_cast<std::int64_t>(std::exp2(power)), least, most)};
}

Datum power_of_two(const Expression& call, const Scope& scope, Random& random) {
  const auto [least, most] = positive_bounds(call, scope);
  const auto first =
      static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(least - 1)));
  const auto last = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(most))) - 1;
  if (first > last) throw InputError("no power of two lies in {}..{}", least, most);
  return {std::int64_t{1} << random.between(first, last)};
}

/// Only the chosen option is evaluated.
Datum choice(const Expression& call, const Scope& scope, Random& random) {
  const bool weighted = !call.operands.empty() && call.operands.back().keyword == "weights";
  const std::size_t count = call.operands.size() - (weighted ? 1 : 0);
  std::vector<double> weights(count, 1);
  if (weighted) {
    weights.clear();
    for (const Expression& weight : call.operands.back().operands) {
      weights.push_back(as_real(evaluate(weight, scope), "a weight"));
    }
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (weights.size() != count || total <= 0 || std::ranges::min(weights) < 0 ||
      !call.operands[count - 1].keyword.empty()) {
    throw InputError("write choice(A, B, weights=[0.8, 0.2]), with a weight of 0 or more for each");
  }
  std::size_t chosen = 0;
  for (double rest = random.unit() * total; chosen + 1 < count && rest >= weights[chosen];) {
    rest -= weights[chosen++];
  }
  return evaluate(call.operands[chosen], scope);
}

Datum chance(const Expression& call, const Scope& scope, Random& random) {
  const double probability = as_real(exactly(1, call, scope)[0], "a probability");
  if (probability < 0 || probability > 1) throw InputError("chance() takes a number from 0 to 1");
  return {random.unit() < probability};
}

}  // namespace

std::uint64_t Random::next() {
  std::uint64_t bits = state_ += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

double Random::unit() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

std::int64_t Random::between(std::int64_t least, std::int64_t most) {
  const auto first = static_cast<std::uint64_t>(least);
  const std::uint64_t span = static_cast<std::uint64_t>(most) - first + 1;
  // The remainder's bias is span / 2^64.
  return static_cast<std::int64_t>(first + (span == 0 ? next() : next() % span));
}

void Random::shuffle(std::vector<std::int64_t>& items) {
  for (std::int64_t i = std::ssize(items) - 1; i > 0; --i)
    std::swap(items[i], items[between(0, i)]);
}

std::vector<std::int64_t> Random::permutation(std::size_t count) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  shuffle(order);
  return order;
}

std::map<std::string, Scope::Function> random_functions(DrawState& state) {
  const auto rolling = [&state](Datum (*function)(const Expression&, const Scope&, Random&)) {
    return [&state, function](const Expression& call, const Scope& scope) {
      return function(call, scope, state.random);
    };
  };
  const auto keep = [&state](const Expression& call, const Scope& scope) {
    if (!state.kept.contains(&call)) state.kept.emplace(&call, exactly(1, call, scope)[0]);
    return state.kept.at(&call);
  };
  return {{"uniform", rolling(uniform)},   {"log", rolling(log_uniform)},
          {"pow2", rolling(power_of_two)}, {"choice", rolling(choice)},
          {"chance", rolling(chance)},     {"keep", keep}};
}

}  // namespace ksweep
