#include "kernels/matrix_exp/cpu/algebra.h"

template struct ksweep::kernels::exponential::CpuKernel<float, 64>;
template struct ksweep::kernels::exponential::CpuKernel<double, 64>;
