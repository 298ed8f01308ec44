// 16 bytes: SSE2 or NEON, which every x86-64 and 64-bit Arm CPU has.

#include "kernels/householder/cpu/reflections.h"

template struct ksweep::kernels::cpu::Kernels<float, 16>;
template struct ksweep::kernels::cpu::Kernels<double, 16>;
