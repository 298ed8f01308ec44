#pragma once

#include "harness/cases/spec.h"
#include "harness/core/case.h"

/// The code that --impl adds to a scenario.
namespace ksweep {

/// Reads NAME=FILE or NAME=FILE:FUNCTION. Throws InputError.
void add_impl(Definition& definition, const std::string& flag);

/// Adds their names to the values of the axis `impl`, after the scenario's own.
void extend_impl_axis(Spec& spec, ScenarioInfo& scenario);

}  // namespace ksweep
