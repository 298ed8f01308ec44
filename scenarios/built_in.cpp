#include "scenarios/exponential.h"
#include "scenarios/householder.h"
#include "scenarios/spin.h"

KSWEEP_SCENARIOS(ksweep::scenarios::householder(), ksweep::scenarios::matrix_exp(),
                 ksweep::scenarios::spin())
