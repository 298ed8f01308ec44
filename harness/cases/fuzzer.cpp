#include "harness/cases/fuzzer.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/core/checksum.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/distributions.h"
#include "harness/expression/layout.h"

namespace ksweep {
namespace {

constexpr int most_tries = 10'000;
/// Bounds on bytes count elements as float32, so that a draw is the same for every dtype.
constexpr double element_bytes = 4;

class Sampler {
 public:
  explicit Sampler(const Fuzzer& fuzzer) : fuzzer_(&fuzzer), functions_(random_functions(state_)) {}

  Case draw(std::int64_t seed, std::int64_t index) {
    state_ = {.random = Random{fingerprint(fmt::format("{} draw {}", seed, index))}};
    std::map<const Formula*, int> rejections;
    for (int attempt = 0; attempt < most_tries; ++attempt) {
      const Formula* const broken = try_once();
      if (broken == nullptr) return drawn_;
      ++rejections[broken];
    }
    const auto [worst, count] = *std::ranges::max_element(
        rejections, [](const auto& a, const auto& b) { return a.second < b.second; });
    throw InputError(
        "{}no draw met the constraints in {} tries, of which {} ({}) refused {}; relax that "
        "constraint, or narrow the parameters",
        worst->origin, with_commas(most_tries), worst->name, worst->text, with_commas(count));
  }

 private:
  /// `convert` is one of as_real and its kin.
  template <typename Converter>
  auto value_of(const Formula& formula, const Converter& convert) -> decltype(convert({}, "")) {
    try {
      if (!parsed_.contains(&formula)) parsed_.emplace(&formula, parse_expression(formula.text));
      return convert(evaluate(parsed_.at(&formula), scope_), "its value");
    } catch (const InputError& error) {
      throw InputError("{}{}: {}", formula.origin, formula.name, error.what());
    }
  }

  /// The constraint that this try broke, or null.
  const Formula* try_once() {
    scope_ = {.functions = &functions_};
    drawn_.clear();
    for (const Formula& parameter : fuzzer_->parameters) {
      const Value value = value_of(parameter, as_value);
      scope_.names[parameter.name] = {value};
      if (!parameter.name.starts_with('_')) drawn_.emplace_back(parameter.name, value);
    }
    for (const Formula& constraint : fuzzer_->constraints) {
      if (!value_of(constraint, as_truth)) return &constraint;
    }
    for (const FuzzedTensor& tensor : fuzzer_->tensors) {
      if (const Formula* const broken = try_tensor(tensor)) return broken;
    }
    return nullptr;
  }

  const Formula* try_tensor(const FuzzedTensor& tensor) {
    const auto part = [&](const char* name) {
      const auto found = tensor.parts.find(name);
      return found == tensor.parts.end() ? nullptr : &found->second;
    };
    const Formula& sizes = tensor.parts.at("sizes");
    Layout layout{.sizes = value_of(sizes, as_integers)};
    if (const Formula* const steps = part("steps")) layout.steps = value_of(*steps, as_integers);
    if (const Formula* const dims = part("dims")) {
      const std::int64_t rank = std::clamp<std::int64_t>(value_of(*dims, as_integer), 0, 64);
      layout.sizes.resize(rank, 1);
      layout.steps.resize(rank, 1);
    }
    const double elements = element_count(layout.sizes);
    const Formula* bound = part("min-elements");
    if (bound != nullptr && elements < value_of(*bound, as_real)) return bound;
    bound = part("max-elements");
    if (bound != nullptr && elements > value_of(*bound, as_real)) return bound;
    bound = part("max-bytes");
    const double bytes = elements * element_count(layout.steps) * element_bytes;
    if (bound != nullptr && bytes > value_of(*bound, as_real)) return bound;

    const Formula* const contiguous = part("contiguous");
    if (contiguous != nullptr && state_.random.unit() >= value_of(*contiguous, as_real)) {
      layout.order = shuffled(layout.sizes.size());
    }
    try {
      append(drawn_, to_parameters(tensor.name, layout));
    } catch (const InputError& error) {
      throw InputError(sizes.origin + error.what());
    }
    return nullptr;
  }

  /// Any order but the natural one, where there is another.
  std::vector<std::int64_t> shuffled(std::size_t rank) {
    std::vector<std::int64_t> order = state_.random.permutation(rank);
    while (rank > 1 && std::ranges::is_sorted(order)) state_.random.shuffle(order);
    return order;
  }

  const Fuzzer* fuzzer_;
  DrawState state_;
  std::map<std::string, Scope::Function> functions_;
  std::map<const Formula*, Expression> parsed_;
  Scope scope_;
  Case drawn_;
};

}  // namespace

bool Fuzzer::defines(const std::string& name) const {
  return contains(parameters, name, &Formula::name) || contains(tensors, name, &FuzzedTensor::name);
}

Draws draw_cases(const Fuzzer& fuzzer, std::int64_t count, std::int64_t seed,
                 std::atomic<std::int64_t>* drawn) {
  Draws draws{.axis = "draw"};
  for (const FuzzedTensor& tensor : fuzzer.tensors) draws.tensors.push_back(tensor.name);
  Sampler sampler{fuzzer};
  for (std::int64_t index = 0; index < count; ++index) {
    std::vector<Value>& row = draws.rows.emplace_back();
    for (auto& [name, value] : sampler.draw(seed, index)) {
      if (index == 0) draws.columns.push_back(name);
      row.push_back(std::move(value));
    }
    if (drawn != nullptr) ++*drawn;
  }
  return draws;
}

}  // namespace ksweep
