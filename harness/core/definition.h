#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>
#include "harness/core/source.h"

namespace ksweep {

/// What to time: all that is needed to find it again.
struct Definition {
  enum class Kind : std::uint8_t { built_in, operation, statement, python, source, plugin };

  /// A built-in name, aten::NAME, or FILE or FILE:NAME. Empty for statements.
  std::string what;
  /// Expressions, for an operator.
  std::string args;
  std::string flops;
  std::string bytes;
  std::string setup;
  std::vector<std::string> statements;
  /// The names of --env, in order, and their interpreters.
  std::vector<std::pair<std::string, std::string>> environments;

  /// The names of --impl, in order, and their FILE or FILE:FUNCTION.
  std::vector<std::pair<std::string, std::string>> impls;
  bool autocasts = false;  ///< The axis `autocast` is ksweep's switch, and not the scenario's own.

  /// What a worker loads, a script or a plugin, and the scenario's name in it. `locate` finds them
  /// anew for each command, so they are not stored.
  std::string code;
  std::string scenario;
  /// The same for each impl: a script or a compiled library, or else why it did not compile.
  std::map<std::string, std::string> impl_code;
  std::map<std::string, std::string> impl_errors;
  /// What all that was made from.
  std::vector<Source> sources;

  /// One empty name if there are none.
  [[nodiscard]] std::vector<std::string> environment_names() const;

  [[nodiscard]] Kind kind() const;
  /// Both are empty unless `what` names a file.
  [[nodiscard]] std::string file() const;
  [[nodiscard]] std::string name_in_file() const;
};

}  // namespace ksweep
