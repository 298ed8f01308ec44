#pragma once

#include "harness/core/script.h"

namespace ksweep {

struct Labelling {
  std::vector<Case> labels;  ///< For each site. No two are the same.
  std::string arm_axis;      ///< Empty if no label seems to choose what does the work.
};

/// Chooses the variables that name a script's sites: those that the script names itself, and then
/// as few others as tell the sites apart.
Labelling label_sites(const std::vector<Site>& sites);

}  // namespace ksweep
