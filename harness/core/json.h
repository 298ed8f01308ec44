#pragma once

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "harness/core/capture_facts.h"
#include "harness/core/errors.h"
#include "harness/core/record.h"

namespace ksweep {

using Json = nlohmann::ordered_json;

/// One line of valid UTF-8, whatever bytes a scenario put in its messages.
std::string dump(const Json& json);
/// Mends any bytes that are not UTF-8, as `dump` does.
std::string valid_utf8(const std::string& bytes);
/// Throws FormatError for anything but JSON of moderate depth.
Json parse_json(std::string_view text);

/// Runs a decoder, turning a missing or mistyped member into FormatError.
template <typename Decoder>
auto decoding(const Decoder& decoder) {
  try {
    return decoder();
  } catch (const Json::exception& error) {
    throw FormatError(error.what());
  }
}

void to_json(Json& json, const Constraint& constraint);
void from_json(const Json& json, Constraint& constraint);
void to_json(Json& json, const InputDigest& value);
void from_json(const Json& json, InputDigest& value);
void to_json(Json& json, const Finding& value);
void from_json(const Json& json, Finding& value);
void to_json(Json& json, const CheckStep& value);
void from_json(const Json& json, CheckStep& value);
void to_json(Json& json, const Source& value);
void from_json(const Json& json, Source& value);
void to_json(Json& json, const CaptureFacts& value);
void from_json(const Json& json, CaptureFacts& value);
void to_json(Json& json, const Script& value);
void from_json(const Json& json, Script& value);

/// Adds the doubts that hold for a whole run or comparison to each row that has `doubts`.
void add_doubts(Json& rows, const Findings& shared);

/// A member's key is its name. But a duration's has its unit, and `case` is a keyword of C++.
template <typename T>
std::string json_key(std::string_view member) {
  if (std::is_same_v<T, Nanos>) return std::string{member} + "_ns";
  return std::string{member == "point" ? "case" : member};
}

}  // namespace ksweep

#define KSWEEP_WRITE_MEMBER(member) json[json_key<decltype(value.member)>(#member)] = value.member;
#define KSWEEP_READ_MEMBER(member) \
  json.at(json_key<decltype(value.member)>(#member)).get_to(value.member);
/// NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE, for ordered JSON and our keys.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KSWEEP_JSON(Type, ...)                                                  \
  void to_json(Json& json, const Type& value) {                                 \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(KSWEEP_WRITE_MEMBER, __VA_ARGS__)) \
  }                                                                             \
  void from_json(const Json& json, Type& value) {                               \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(KSWEEP_READ_MEMBER, __VA_ARGS__))  \
  }

#define KSWEEP_READ_IF_GIVEN(member)                                           \
  if (const auto found = json.find(json_key<decltype(value.member)>(#member)); \
      found != json.end()) {                                                   \
    found->get_to(value.member);                                               \
    ++given;                                                                   \
  }

/// The same for a message, which may leave out what has its default. An unknown member is refused,
/// so a slip of spelling cannot pass for that.
#define KSWEEP_MESSAGE(Type, ...)                                                \
  void to_json(Json& json, const Type& value) {                                  \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(KSWEEP_WRITE_MEMBER, __VA_ARGS__))  \
  }                                                                              \
  void from_json(const Json& json, Type& value) {                                \
    std::size_t given = 0;                                                       \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(KSWEEP_READ_IF_GIVEN, __VA_ARGS__)) \
    if (given != json.size()) throw FormatError("an unknown member in " #Type);  \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// The library would cast any number, which for one like 1e30 is undefined.
template <>
struct nlohmann::adl_serializer<std::int64_t> {
  static void to_json(auto& json, std::int64_t number) { nlohmann::to_json(json, number); }
  static void from_json(const auto& json, std::int64_t& number) {
    if (!json.is_number_integer()) throw ksweep::FormatError("expected a whole number");
    nlohmann::from_json(json, number);
  }
};

/// JSON has no NaN or infinity: they become null, "inf" and "-inf".
template <>
struct nlohmann::adl_serializer<double> {
  static void to_json(auto& json, double number) {
    if (std::isfinite(number)) nlohmann::to_json(json, number);
    if (std::isinf(number)) json = number > 0 ? "inf" : "-inf";
  }
  static void from_json(const auto& json, double& number) {
    if (json.is_string() && (json == "inf" || json == "-inf")) {
      number = json == "inf" ? INFINITY : -INFINITY;
    } else if (json.is_null() || (json.is_string() && json == "nan")) {
      number = ksweep::not_a_number;
    } else {
      nlohmann::from_json(json, number);
    }
  }
};

template <>
struct nlohmann::adl_serializer<ksweep::Nanos> {
  static void to_json(auto& json, ksweep::Nanos duration) { json = duration.count(); }
  static void from_json(const auto& json, ksweep::Nanos& duration) {
    duration = ksweep::Nanos{json.template get<std::int64_t>()};
  }
};

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(auto& json, const std::optional<T>& value) {
    if (value) json = *value;
    if (value && json.is_null()) json = "nan";  // Here null means that there is none.
  }
  static void from_json(const auto& json, std::optional<T>& value) {
    if (!json.is_null()) json.get_to(value.emplace());
  }
};

/// Unlike the library's own macro, this refuses an unknown name.
template <ksweep::NamedEnum Enum>
struct nlohmann::adl_serializer<Enum> {
  static void to_json(auto& json, Enum value) { json = ksweep::to_text(value); }
  static void from_json(const auto& json, Enum& value) {
    const auto names = names_of(Enum{});
    const auto found = std::ranges::find(names, json.template get<std::string>());
    if (found == names.end()) throw ksweep::FormatError("unknown name " + ksweep::dump(json));
    value = static_cast<Enum>(found - names.begin());
  }
};

template <>
struct nlohmann::adl_serializer<ksweep::Value> {
  static void to_json(ksweep::Json& json, const ksweep::Value& value);
  static void from_json(const ksweep::Json& json, ksweep::Value& value);
};

template <>
struct nlohmann::adl_serializer<ksweep::Case> {
  static void to_json(ksweep::Json& json, const ksweep::Case& point);
  static void from_json(const ksweep::Json& json, ksweep::Case& point);
};
