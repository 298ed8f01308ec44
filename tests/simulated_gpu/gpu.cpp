#include "tests/simulated_gpu/gpu.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "tests/simulated_gpu/cupti.h"
#include "tests/simulated_gpu/machine.h"
#include "tests/simulated_gpu/settings.h"

namespace ksweep::simulated {
namespace {

constexpr std::size_t queue_length = 1024;

std::vector<int> visible_gpus() {
  std::vector<int> numbers;
  const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    while (std::ssize(numbers) < settings().gpus)
      numbers.push_back(static_cast<int>(numbers.size()));
    return numbers;
  }
  std::istringstream text{list};
  for (int number = 0; text >> number && number >= 0 && number < settings().gpus; text.ignore())
    numbers.push_back(number);
  return numbers;
}

Process fresh_process() {
  Process fresh;
  for (const int number : visible_gpus()) {
    const auto gpu = static_cast<int>(fresh.contexts.size());
    fresh.contexts.push_back(
        {.number = number, .legacy = {.gpu = gpu, .id = 1}, .per_thread = {.gpu = gpu, .id = 2}});
  }
  return fresh;
}

bool is_legacy(const CUstream_st& stream) {
  return &stream == &process().contexts.at(stream.gpu).legacy;
}

/// Charges the host for one launch. A full queue makes it wait for the oldest.
void enqueue(CUstream_st& stream) {
  clock::wait_until(clock::now() + settings().launch_ns);
  if (stream.queue.size() < queue_length) return;
  clock::wait_until(stream.queue.front());
  stream.queue.pop_front();
}

void run(CUstream_st& stream, const Work& work, Nanoseconds gap) {
  const clock::Pause unseen;
  if (work.kind != Work::Kind::bookkeeping)
    cupti::note_work(work, stream.id, occupy(stream, work.duration + gap));
  if (work.effect) work.effect();
}

}  // namespace

// None of these is ever destroyed, since PyTorch makes calls until the process has gone.
std::unique_lock<std::recursive_mutex> lock() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock{*mutex};
}

Process& process() {
  static auto* const state = new Process{fresh_process()};
  return *state;
}

Thread& thread() {
  thread_local Thread state;
  return state;
}

CUctx_st& context() { return process().contexts.at(thread().gpu); }

void restart() {
  process() = fresh_process();
  thread() = {};
}

cudaError_t fail(cudaError_t error) { return thread().last_error = error; }

cudaError_t spoil_capture(cudaError_t error) {
  process().capture->invalidated = true;
  return fail(error);
}

cudaError_t enter() {
  if (process().contexts.empty()) return fail(cudaErrorNoDevice);
  if (!context().open) {
    if (const cudaError_t error = machine::open_context(context().number)) return fail(error);
    context().open = true;
  }
  clock::adopt();
  return process().sticky == cudaSuccess ? cudaSuccess : fail(process().sticky);
}

cudaError_t enter_outside_capture() {
  if (process().capture != nullptr && process().capture->mode != cudaStreamCaptureModeRelaxed &&
      thread().capture_mode != cudaStreamCaptureModeRelaxed)
    return spoil_capture(cudaErrorStreamCaptureUnsupported);
  return enter();
}

CUstream_st& stream_of(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return context().legacy;
  return handle == cudaStreamPerThread ? context().per_thread : *handle;
}

Nanoseconds occupy(CUstream_st& stream, Nanoseconds duration) {
  CUctx_st& own = process().contexts.at(stream.gpu);
  Nanoseconds start =
      std::max({stream.idle_at, own.held_until, clock::now() + settings().latency_ns});
  if (stream.blocking)
    start = std::max(start, is_legacy(stream) ? own.blocking_idle_at : own.legacy.idle_at);
  stream.idle_at = start + duration;
  if (stream.blocking) own.blocking_idle_at = std::max(own.blocking_idle_at, stream.idle_at);
  own.idle_at = std::max(own.idle_at, stream.idle_at);
  return start;
}

bool meets_capture(const CUstream_st& stream) {
  return process().capture != nullptr && is_legacy(stream) &&
         std::ranges::any_of(process().capture->streams, &CUstream_st::blocking);
}

cudaError_t admit(const CUstream_st& stream) {
  if (const cudaError_t error = enter()) return error;
  if (stream.capture != nullptr && stream.capture->invalidated)
    return fail(cudaErrorStreamCaptureInvalidated);
  return meets_capture(stream) ? spoil_capture(cudaErrorStreamCaptureImplicit) : cudaSuccess;
}

cudaError_t submit(cudaStream_t handle, const Work& work) {
  const auto held = lock();
  CUstream_st& stream = stream_of(handle);
  if (const cudaError_t error = admit(stream)) return error;
  if (work.kind == Work::Kind::kernel && stream.gpu != thread().gpu)
    return fail(cudaErrorInvalidResourceHandle);
  if (stream.capture != nullptr) {
    stream.capture->work.push_back(work);
    return cudaSuccess;
  }
  enqueue(stream);
  cupti::note_call(work.kind == Work::Kind::kernel ? cupti::Call::launch : cupti::Call::copy);
  run(stream, work, settings().gap_ns);
  stream.queue.push_back(stream.idle_at);
  return cudaSuccess;
}

cudaError_t replay(cudaStream_t handle, const std::vector<Work>& work) {
  CUstream_st& stream = stream_of(handle);
  if (const cudaError_t error = admit(stream)) return error;
  if (stream.capture != nullptr) return spoil_capture(cudaErrorStreamCaptureUnsupported);
  enqueue(stream);
  cupti::note_call(cupti::Call::replay);
  const clock::Pause unseen;
  for (const Work& one : work) run(stream, one, 0);
  stream.queue.push_back(stream.idle_at);
  return cudaSuccess;
}

cudaError_t wait_until(Nanoseconds time) {
  clock::wait_until(time);
  cupti::note_call(cupti::Call::wait);
  if (machine::is_lost(context().number)) process().fault = cudaErrorLaunchFailure;
  process().sticky = process().fault;
  return enter();
}

}  // namespace ksweep::simulated
