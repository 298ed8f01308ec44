#pragma once

#include <ksweep/axis.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ksweep {

/// One point of a grid: a value for every axis, in the grid's order.
using Case = std::vector<std::pair<std::string, Value>>;

/// Null when the case has no such axis.
const Value* find_value(const Case& point, std::string_view axis);
/// Its value as text, or `absent`.
std::string text_of(const Case& point, std::string_view axis, const std::string& absent = "");

/// Both keep the order of the case.
Case only(const Case& point, const std::vector<std::string>& axes);
Case without(const Case& point, const std::vector<std::string>& axes);

/// A whole number from 1 up.
bool is_size(const Value& value);

/// The spelling that `-a` reads back as the same value.
std::string to_text(const Value& value);
/// An integer, a float, a bool or text, by its spelling.
Value spelled_value(std::string_view text);
std::vector<std::string> to_texts(const std::vector<Value>& values);
/// "1,2,4"; the middle of a long list is left out.
std::string abbreviate(const std::vector<Value>& values);
/// "b=1,d=4", as `--case` reads it.
std::string to_text(const Case& point);

/// What the supervisor knows of a scenario.
struct ScenarioInfo {
  std::string name;
  std::string summary;
  std::vector<Axis> axes;
  std::vector<Constraint> constraints;
  /// Its axis `autocast` is ksweep's, for which the scenario at most chose the defaults.
  bool autocast_is_switch = false;
};

}  // namespace ksweep
