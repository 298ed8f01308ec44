#include "harness/core/json.h"

#include "harness/core/ranges.h"

namespace ksweep {

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string valid_utf8(const std::string& bytes) { return Json::parse(dump(bytes)); }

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

void to_json(Json& json, const Constraint& constraint) {
  json = {{"axis", constraint.axis}, {"at_most", constraint.bound}};
}

void from_json(const Json& json, Constraint& constraint) {
  constraint = at_most(json.at("axis"), json.at("at_most"));
}

KSWEEP_JSON(CaptureFacts, settings, unseen, between)
KSWEEP_JSON(Script, arguments, timers, directory)
KSWEEP_JSON(InputDigest, layout, values)
KSWEEP_JSON(Finding, code, severity, text)
KSWEEP_JSON(CheckStep, name, result, reason)
KSWEEP_JSON(Source, env, impl, name, kind, path, digest, version, generated)

void add_doubts(Json& rows, const Findings& shared) {
  for (Json& row : rows) {
    if (!row.contains("doubts")) continue;
    std::vector<std::string> doubts = row["doubts"];
    for (const std::string& code : doubt_codes(shared)) add_once(doubts, code);
    row["doubts"] = doubts;
  }
}

}  // namespace ksweep

using ksweep::Case;
using ksweep::Json;
using ksweep::Value;

void nlohmann::adl_serializer<Value>::to_json(Json& json, const Value& value) {
  std::visit([&json](const auto& held) { json = held; }, value);
}

void nlohmann::adl_serializer<Value>::from_json(const Json& json, Value& value) {
  if (json.is_boolean()) {
    value = json.get<bool>();
  } else if (json.is_number()) {
    value = json.is_number_integer() ? Value{json.get<std::int64_t>()} : Value{json.get<double>()};
  } else {
    value = json.get<std::string>();
  }
}

void nlohmann::adl_serializer<Case>::to_json(Json& json, const Case& point) {
  json = Json::object();
  for (const auto& [axis, value] : point) json[axis] = value;
}

void nlohmann::adl_serializer<Case>::from_json(const Json& json, Case& point) {
  for (const auto& member : json.items())
    point.emplace_back(member.key(), member.value().get<Value>());
}
