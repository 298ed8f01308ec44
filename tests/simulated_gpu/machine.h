#pragma once

#include <cuda_runtime_api.h>

#include <string>

/// What all the processes under one `simulated-gpu` see alike. GPUs go by NVML's numbers.
namespace ksweep::simulated::machine {

/// Until this process ends. It fails if the GPU is lost, is taken, or has no room.
cudaError_t open_context(int gpu);
int count_contexts(int gpu);
bool is_lost(int gpu);

/// A file beside the simulation's own library.
std::string own_file(const char* name);

}  // namespace ksweep::simulated::machine
