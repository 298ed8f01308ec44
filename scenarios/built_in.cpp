#include "scenarios/exponential.h"
#include "scenarios/householder.h"
#include "scenarios/matmul.h"

KSWEEP_SCENARIOS(ksweep::scenarios::householder(), ksweep::scenarios::matrix_exp(),
                 ksweep::scenarios::matmul())
