#include "scenarios/exponential.h"
#include "scenarios/householder.h"

KSWEEP_SCENARIOS(ksweep::scenarios::householder(), ksweep::scenarios::matrix_exp())
