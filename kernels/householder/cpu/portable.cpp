// 16 bytes: SSE2 or NEON, which every x86-64 and 64-bit Arm CPU has.

#include "kernels/householder/cpu/panels.h"
#include "kernels/householder/cpu/reflections.h"

template struct ksweep::kernels::cpu::ReflectionKernel<float, 16>;
template struct ksweep::kernels::cpu::ReflectionKernel<double, 16>;
template struct ksweep::kernels::cpu::PanelKernel<float, 16>;
template struct ksweep::kernels::cpu::PanelKernel<double, 16>;
