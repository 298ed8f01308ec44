#pragma once

#include "harness/core/definition.h"

/// The second tree of --against. docs/reference/comparing.md has the rules.
namespace ksweep {

/// Makes a located definition that of a race against a revision. Throws InputError.
void race_against(Definition& definition, const std::string& revision);

/// Checks its revision out, unless the cache has that, and locates what the revision's arm loads.
void locate_revision(Definition& definition);

}  // namespace ksweep
