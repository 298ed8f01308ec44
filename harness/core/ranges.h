#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <string_view>
#include <vector>

// What C++23 adds to ranges, and their kin.
namespace ksweep {

template <typename Projection = std::identity>
bool contains(const auto& range, const auto& value, Projection projection = {}) {
  return std::ranges::count(range, value, projection) > 0;
}

inline bool has_text(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <typename T, typename Range = std::vector<T>>
void append(std::vector<T>& list, const Range& more) {
  list.insert(list.end(), more.begin(), more.end());
}

template <typename T>
std::vector<T> joined(std::vector<T> list, const std::vector<T>& more) {
  append(list, more);
  return list;
}

template <typename T>
void add_once(std::vector<T>& list, const std::type_identity_t<T>& element) {
  if (!contains(list, element)) list.push_back(element);
}

/// What a map has for the key, or else `absent`.
template <typename Map>
Map::mapped_type value_or(const Map& map, const typename Map::key_type& key,
                          const typename Map::mapped_type& absent = {}) {
  const auto found = map.find(key);
  return found == map.end() ? absent : found->second;
}

template <typename T>
std::vector<T> filter(std::vector<T> list, const auto& is_kept) {
  std::erase_if(list, std::not_fn(is_kept));
  return list;
}

/// What a function, or a pointer to a member, gives for each element.
auto map_each(auto&& range, const auto& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *range.begin()))>> results;
  std::ranges::transform(range, std::back_inserter(results), function);
  return results;
}

/// Keeps equals in their order. Unlike std::stable_sort, it calls `key` once for each element.
template <typename T>
void sort_by(std::vector<T>& list, const auto& key) {
  auto keyed = map_each(list, [&](T& element) { return std::pair{key(element), &element}; });
  std::ranges::sort(keyed);
  list = map_each(keyed, [](const auto& one) { return std::move(*one.second); });
}

/// The elements that share a key, in the order in which each key first appears.
template <typename T>
std::vector<std::vector<T>> group_by(const std::vector<T>& list, const auto& key) {
  std::vector<std::vector<T>> groups;
  std::map<std::decay_t<decltype(key(list[0]))>, std::size_t> places;
  for (const T& element : list) {
    const auto [place, added] = places.try_emplace(key(element), groups.size());
    (added ? groups.emplace_back() : groups[place->second]).push_back(element);
  }
  return groups;
}

auto keys_of(const auto& pairs) {
  return map_each(pairs, [](const auto& pair) { return pair.first; });
}

}  // namespace ksweep
