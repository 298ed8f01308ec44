#include "kernels/matrix_exp/cpu/algebra.h"

template struct ksweep::kernels::exponential::CpuKernel<float, 32>;
template struct ksweep::kernels::exponential::CpuKernel<double, 32>;
