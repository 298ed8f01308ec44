#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "harness/core/capture_facts.h"
#include "harness/core/ranges.h"
#include "harness/core/script.h"
#include "harness/core/source.h"

namespace ksweep {

/// The values of the axis `env` under --against.
inline constexpr const char* base_environment = "base";
inline constexpr const char* new_environment = "new";

/// The git revision that --against races the working tree against.
struct Revision {
  std::string given;  ///< As the user named it.
  std::string commit;
  std::string root;  ///< Of the working tree, without links. The paths below are relative to it.
  std::vector<std::string> changed;  ///< The files of code that differ between the two.
  /// The benchmark's files that the revision lacks, for which its arm gets the working tree's.
  std::vector<std::string> borrowed;

  // `locate` finds these anew for each command, so they are not stored.
  std::string tree;                      ///< Where the revision is checked out.
  std::vector<std::string> all_changes;  ///< Of any kind, deleted files included.
};

/// What to time: all that is needed to find it again.
struct Definition {
  enum class Kind : std::uint8_t {
    built_in,
    operation,
    statement,
    python,
    source,
    plugin,
    recording,  ///< A file of operator calls: our own, an operator log or a profiler's trace.
    script,
  };

  /// A built-in name, aten::NAME, or FILE or FILE:NAME. Empty for statements.
  std::string what;
  /// Expressions, for an operator.
  std::string args;
  std::string flops;
  std::string bytes;
  std::string setup;
  std::vector<std::string> statements;
  /// The names of --env, in order, and their interpreters. Those of --against have none.
  std::vector<std::pair<std::string, std::string>> environments;

  /// The names of --impl, in order, and their FILE or FILE:FUNCTION.
  std::vector<std::pair<std::string, std::string>> impls;
  std::vector<std::string> swaps;            ///< The names among them that --swap gave.
  std::vector<std::string> impl_parameters;  ///< The axes that go to them, and not to the scenario.
  bool autocasts = false;  ///< The axis `autocast` is ksweep's switch, and not the scenario's own.
  std::optional<Revision> against;
  std::optional<Script> script;  ///< Set if `what` is one.
  /// The arms of a script, or the statements, whose answers count as right.
  std::vector<std::string> references;
  CaptureFacts captured;  ///< Of an .ops file.

  /// What a worker loads, a script or a plugin, and the scenario's name in it. `locate` finds them
  /// anew for each command, so they are not stored.
  std::string code;
  std::string scenario;
  /// The same for each impl: a script or a compiled library, or else why it did not compile.
  std::map<std::string, std::string> impl_code;
  std::map<std::string, std::string> impl_errors;
  /// For a recording, the one operator of each impl that is a single function.
  std::map<std::string, std::string> impl_operators;
  bool on_meta = false;  ///< A script makes its tensors without memory, for `capture`.
  /// The scenario library, if cases are called from C++. Otherwise they are called from Python.
  std::string library;
  /// What all that was made from.
  std::vector<Source> sources;
  /// Under --against, all of the above as the revision has it.
  std::shared_ptr<const Definition> base;

  /// What the workers of an environment load.
  [[nodiscard]] const Definition& in(const std::string& environment) const {
    return base && environment == base_environment ? *base : *this;
  }
  /// Whether it has --env.
  [[nodiscard]] bool names_interpreters() const { return !environments.empty() && !against; }
  /// One empty name if there are none.
  [[nodiscard]] std::vector<std::string> environment_names() const;

  [[nodiscard]] Kind kind() const;
  /// Whether its cases are calls of operators, and run no code of the user's but an impl.
  [[nodiscard]] bool calls_operators() const;
  /// Whether code of the user's prepares its cases, and so may set PyTorch's switches.
  [[nodiscard]] bool runs_users_scenario() const {
    return !calls_operators() && kind() != Kind::built_in;
  }
  [[nodiscard]] bool adds_impl(const std::string& name) const {
    return contains(keys_of(impls), name);
  }
  /// The value of `impl` that stands for the scenario's own, if it has no such axis.
  [[nodiscard]] const char* own_impl() const { return calls_operators() ? "aten" : "original"; }
  /// Whether its cases must be called from Python, even where the scenario library is built.
  [[nodiscard]] bool needs_python() const;
  /// Both are empty unless `what` names a file.
  [[nodiscard]] std::string file() const;
  [[nodiscard]] std::string name_in_file() const;
};

}  // namespace ksweep
