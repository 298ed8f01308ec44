#include "harness/core/json.h"

#include <cmath>
#include <limits>

#include "harness/core/record.h"

namespace ksweep {

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parse_json(std::string_view text) {
  // Looked at beforehand, since the parser is far slower with a callback.
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') quoted = !quoted;
    if (quoted) {
      i += letter == '\\' ? 1 : 0;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if ((letter == '[' || letter == '{') && ++depth > 32) {
      throw FormatError("JSON nested more than 32 deep");
    }
  }
  return decoding([&] { return Json::parse(text); });
}

Json encode_real(double number) {
  if (std::isnan(number)) return nullptr;
  if (std::isinf(number)) return number > 0 ? "inf" : "-inf";
  return number;
}

double decode_real(const Json& json) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (json.is_null()) return not_a_number;
  if (json == "inf") return infinity;
  if (json == "-inf") return -infinity;
  return json.get<double>();
}

Json encode_reals(const std::map<std::string, double>& numbers) {
  Json json = Json::object();
  for (const auto& [name, number] : numbers) json[name] = encode_real(number);
  return json;
}

std::map<std::string, double> decode_reals(const Json& json) {
  std::map<std::string, double> numbers;
  for (const auto& member : json.items()) numbers[member.key()] = decode_real(member.value());
  return numbers;
}

Json encode_value(const Value& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Value decode_value(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  return json.get<std::string>();
}

Json encode_values(const std::vector<Value>& values) {
  Json json = Json::array();
  for (const Value& value : values) json.push_back(encode_value(value));
  return json;
}

std::vector<Value> decode_values(const Json& json) {
  std::vector<Value> values;
  for (const Json& value : json) values.push_back(decode_value(value));
  return values;
}

Json encode_case(const Case& point) {
  Json json = Json::object();
  for (const auto& [axis, value] : point) json[axis] = encode_value(value);
  return json;
}

Case decode_case(const Json& json) {
  Case point;
  for (const auto& member : json.items()) {
    point.emplace_back(member.key(), decode_value(member.value()));
  }
  return point;
}

Json encode_constraints(const std::vector<Constraint>& constraints) {
  Json json = Json::array();
  for (const Constraint& rule : constraints) {
    json.push_back({{"axis", rule.axis}, {"at_most", rule.bound}});
  }
  return json;
}

std::vector<Constraint> decode_constraints(const Json& json) {
  std::vector<Constraint> constraints;
  for (const Json& rule : json) constraints.push_back(at_most(rule.at("axis"), rule.at("at_most")));
  return constraints;
}

Json encode_digest(const InputDigest& digest) {
  return digest.layout.empty() ? Json()
                               : Json{{"layout", digest.layout}, {"values", digest.values}};
}

InputDigest decode_digest(const Json& json) {
  return json.is_null() ? InputDigest{} : InputDigest{json.at("layout"), json.at("values")};
}

Outcome decode_outcome(const Json& json) {
  if (const auto outcome = parse_outcome(json.get<std::string>())) return *outcome;
  throw FormatError("unknown outcome " + dump(json));
}

}  // namespace ksweep
