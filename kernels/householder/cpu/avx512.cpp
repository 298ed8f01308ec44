#include "kernels/householder/cpu/panels.h"
#include "kernels/householder/cpu/reflections.h"

template struct ksweep::kernels::cpu::ReflectionKernel<float, 64>;
template struct ksweep::kernels::cpu::ReflectionKernel<double, 64>;
template struct ksweep::kernels::cpu::PanelKernel<float, 64>;
template struct ksweep::kernels::cpu::PanelKernel<double, 64>;
