#pragma once

#include <cstdint>

#include "tests/simulated_gpu/gpu.h"

/// What the runtime tells CUPTI. Both do nothing unless something is tracing.
namespace ksweep::simulated::cupti {

enum class Call : std::uint8_t { launch, copy, replay, wait };

void note_call(Call call);
/// It belongs to the latest call.
void note_work(const Work& work, std::uint32_t stream, Nanoseconds start);

}  // namespace ksweep::simulated::cupti
