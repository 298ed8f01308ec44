#pragma once

#include <ksweep/scenario.h>

namespace ksweep::scenarios {

/// Work of known duration, by which to judge the timer.
Scenario spin();

}  // namespace ksweep::scenarios
