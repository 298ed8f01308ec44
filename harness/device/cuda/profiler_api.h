#pragma once

#include <driver_types.h>

// They are in the runtime, but their own header comes only with the whole toolkit.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();
