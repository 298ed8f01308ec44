#pragma once

#include "harness/cases/spec.h"
#include "harness/core/case.h"
#include "harness/process/interrupts.h"

/// The code that --impl adds to a scenario.
namespace ksweep {

/// Reads NAME=FILE or NAME=FILE:FUNCTION. Throws InputError.
void add_impl(Definition& definition, const std::string& flag);

/// Finds what a worker loads for each, compiling it if need be. One that does not compile gets an
/// error of its own. Throws InputError for one that cannot join this kind of scenario.
void locate_impls(Definition& definition, const Interrupts& interrupts);

/// Adds their names to the values of the axis `impl`, after the scenario's own.
void extend_impl_axis(Spec& spec, ScenarioInfo& scenario);

}  // namespace ksweep
