#pragma once

#include "harness/cases/spec.h"
#include "harness/core/case.h"

/// The code that --impl adds to a scenario.
namespace ksweep {

/// Reads NAME=FILE or NAME=FILE:FUNCTION. Throws InputError.
void add_impl(Definition& definition, const std::string& flag);
/// The same for --swap NAME=FILE.py.
void add_swap(Definition& definition, const std::string& flag);

/// Finds what a worker loads for each, compiling it if need be. One that does not compile gets an
/// error of its own. Throws InputError for one that cannot join this kind of scenario.
void locate_impls(Definition& definition);

/// For a recording with these operators: each function of a Python impl that is named after none,
/// and that the rest of its file does not use.
void warn_of_idle_functions(const Definition& definition,
                            const std::vector<std::string>& operators);

/// Adds their names to the values of the axis `impl`, after the scenario's own.
void extend_impl_axis(Spec& spec, ScenarioInfo& scenario);

}  // namespace ksweep
