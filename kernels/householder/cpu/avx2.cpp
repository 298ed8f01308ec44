#include "kernels/householder/cpu/panels.h"
#include "kernels/householder/cpu/reflections.h"

template struct ksweep::kernels::cpu::ReflectionKernel<float, 32>;
template struct ksweep::kernels::cpu::ReflectionKernel<double, 32>;
template struct ksweep::kernels::cpu::PanelKernel<float, 32>;
template struct ksweep::kernels::cpu::PanelKernel<double, 32>;
