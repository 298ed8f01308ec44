#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "harness/cases/spec.h"
#include "harness/core/errors.h"
#include "harness/process/launch.h"

/// Finds what WHAT names.
namespace ksweep {

/// No worker could describe a user's file. The message is the first one's evidence.
class LoadError : public InputError {
 public:
  explicit LoadError(const protocol::Failure& failure)
      : InputError(failure.evidence), crashed_(failure.outcome == Outcome::crash) {}
  [[nodiscard]] bool crashed() const noexcept { return crashed_; }

 private:
  bool crashed_;
};

/// Their summaries, by name.
std::map<std::string, std::string> built_in_scenarios();
std::map<std::string, std::filesystem::path> built_in_specs();

/// The spec that WHAT names, or an empty one for the scenario that it names.
Spec find_spec(const std::string& what);

/// Only a user's file needs a worker to describe it. It completes the spec: the code is located,
/// paths become absolute, and a built-in operator scenario gives way to its operator, arguments and
/// fuzzer. That worker's fork server, which has imported PyTorch, is left in `kept`.
ScenarioInfo load_scenario(Spec& spec, std::shared_ptr<ForkServer>* kept = nullptr);

/// Adds what a worker loads, compiling it if need be.
Definition locate(Definition definition);
/// The same for running a case of a run again.
Definition locate_again(const Header& header);
/// Has operators called from the language that the run began with, so that its times stay
/// comparable.
void keep_caller(Definition& definition, const Header& stored);
/// Builds the scenario library if need be.
Command worker_command(const Definition& definition, const std::string& environment);

}  // namespace ksweep
