#pragma once

#include <ksweep/scenario.h>

namespace ksweep::scenarios {

Scenario matmul();

}  // namespace ksweep::scenarios
