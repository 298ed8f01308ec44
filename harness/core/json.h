#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "harness/core/case.h"
#include "harness/core/errors.h"
#include "harness/core/outcome.h"
#include "harness/core/record.h"

/// The library would cast any number, which for one like 1e30 is undefined.
template <>
struct nlohmann::adl_serializer<std::int64_t> {
  template <typename Json>
  static void from_json(const Json& json, std::int64_t& number) {
    if (!json.is_number_integer()) throw ksweep::FormatError("expected a whole number");
    nlohmann::from_json(json, number);
  }

  template <typename Json>
  static void to_json(Json& json, std::int64_t number) {
    nlohmann::to_json(json, number);
  }
};

namespace ksweep {

using Json = nlohmann::ordered_json;

/// One line of valid UTF-8, whatever bytes a scenario put in its messages.
std::string dump(const Json& json);
/// Throws FormatError for anything but JSON of moderate depth.
Json parse_json(std::string_view text);

/// JSON has no NaN or infinity: they become null, "inf" and "-inf".
Json encode_real(double number);
double decode_real(const Json& json);
Json encode_reals(const std::map<std::string, double>& numbers);
std::map<std::string, double> decode_reals(const Json& json);
Json encode_value(const Value& value);
Value decode_value(const Json& json);
Json encode_values(const std::vector<Value>& values);
std::vector<Value> decode_values(const Json& json);
Json encode_case(const Case& point);
Case decode_case(const Json& json);
Json encode_constraints(const std::vector<Constraint>& constraints);
std::vector<Constraint> decode_constraints(const Json& json);
Outcome decode_outcome(const Json& json);

Json encode_digest(const InputDigest& digest);
InputDigest decode_digest(const Json& json);

template <typename T>
Json encode_optional(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Empty for a member that is null or absent.
template <typename T>
std::optional<T> decode_optional(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return std::nullopt;
  return found->get<T>();
}

/// Runs a decoder, turning a missing or mistyped member into FormatError.
template <typename Decoder>
auto decoding(const Decoder& decoder) {
  try {
    return decoder();
  } catch (const Json::exception& error) {
    throw FormatError(error.what());
  }
}

}  // namespace ksweep
