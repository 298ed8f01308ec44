// The runtime's streams and events.

#include <algorithm>

#include "tests/simulated_gpu/gpu.h"
#include "tests/simulated_gpu/settings.h"

using namespace ksweep::simulated;

namespace {

cudaError_t query(Nanoseconds time) {
  if (const cudaError_t error = enter_outside_capture()) return error;
  // So that a host which polls gets somewhere while the clock is paused.
  if (time > clock::now()) clock::spend(1);
  return time > clock::now() ? fail(cudaErrorNotReady) : cudaSuccess;
}

}  // namespace

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  static std::uint32_t id = 6;
  const auto held = lock();
  if (const cudaError_t error = enter()) return error;
  *stream = new CUstream_st{thread().gpu, (flags & cudaStreamNonBlocking) == 0, ++id};
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t /*stream*/, int* priority) {
  *priority = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  const auto held = lock();
  const CUstream_st& stream = stream_of(handle);
  if (stream.capture != nullptr) return spoil_capture(cudaErrorStreamCaptureUnsupported);
  if (const cudaError_t error = enter_outside_capture()) return error;
  return wait_until(stream.idle_at);
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  const auto held = lock();
  return query(stream_of(handle).idle_at);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  const auto held = lock();
  CUstream_st& stream = stream_of(handle);
  if (const cudaError_t error = admit(stream)) return error;
  CUgraph_st* const capture = process().capture;
  if (capture != nullptr && event->capture == capture->id) {
    if (&stream == &context().legacy) return spoil_capture(cudaErrorStreamCaptureImplicit);
    if (stream.capture == nullptr) capture->streams.push_back(&stream);
    stream.capture = capture;
  } else if (stream.capture != nullptr && event->at >= 0) {
    return spoil_capture(cudaErrorStreamCaptureIsolation);
  }
  stream.idle_at = std::max(stream.idle_at, event->at);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const auto held = lock();
  if (const cudaError_t error = enter()) return error;
  *event = new CUevent_st{thread().gpu, (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const auto held = lock();
  delete event;
  return process().sticky;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  const auto held = lock();
  CUstream_st& stream = stream_of(handle);
  if (const cudaError_t error = admit(stream)) return error;
  if (event->gpu != stream.gpu) return fail(cudaErrorInvalidResourceHandle);
  event->capture = stream.capture == nullptr ? 0 : stream.capture->id;
  if (event->capture == 0) event->at = occupy(stream, event->timed ? settings().gap_ns : 0);
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto held = lock();
  return query(event->at);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto held = lock();
  if (const cudaError_t error = enter_outside_capture()) return error;
  return wait_until(event->at);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto held = lock();
  if (std::min(start->at, end->at) < 0 || !start->timed || !end->timed)
    return fail(cudaErrorInvalidResourceHandle);
  if (const cudaError_t error = query(std::max(start->at, end->at))) return error;
  *milliseconds = static_cast<float>(static_cast<double>(end->at - start->at) / 1e6);
  return cudaSuccess;
}
