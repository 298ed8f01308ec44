#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <vector>

// What C++23 adds to ranges.
namespace ksweep {

template <typename Projection = std::identity>
bool contains(const auto& range, const auto& value, Projection projection = {}) {
  return std::ranges::count(range, value, projection) > 0;
}

template <typename T, typename Range = std::vector<T>>
void append(std::vector<T>& list, const Range& more) {
  list.insert(list.end(), more.begin(), more.end());
}

/// What a function, or a pointer to a member, gives for each element.
auto map_each(auto&& range, const auto& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *range.begin()))>> results;
  std::ranges::transform(range, std::back_inserter(results), function);
  return results;
}

/// Sorts by a number, and keeps equals in their order. Unlike std::stable_sort, it calls `key` once
/// for each element.
template <typename T>
void sort_by(std::vector<T>& list, const auto& key) {
  std::vector<std::pair<double, T*>> keyed;
  keyed.reserve(list.size());
  for (T& element : list) keyed.emplace_back(key(element), &element);
  std::ranges::sort(keyed);
  list = map_each(keyed, [](const auto& one) { return std::move(*one.second); });
}

auto keys_of(const auto& pairs) {
  return map_each(pairs, [](const auto& pair) { return pair.first; });
}

}  // namespace ksweep
