#include "kernels/householder/cpu/reflections.h"

template struct ksweep::kernels::cpu::Kernels<float, 64>;
template struct ksweep::kernels::cpu::Kernels<double, 64>;
