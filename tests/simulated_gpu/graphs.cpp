// The runtime's stream capture and graphs. A graph is a list, which is replayed in order.

#include <memory>
#include <utility>

#include "tests/simulated_gpu/gpu.h"

using namespace ksweep::simulated;

struct CUgraphExec_st {
  std::vector<Work> work;
};

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread().capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  static unsigned long long id = 0;
  const auto held = lock();
  if (const cudaError_t error = enter()) return error;
  CUstream_st& stream = stream_of(handle);
  if (&stream == &context().legacy) return fail(cudaErrorStreamCaptureUnsupported);
  if (process().capture != nullptr) return fail(cudaErrorIllegalState);
  process().capture = stream.capture =
      new CUgraph_st{.id = ++id, .mode = mode, .streams = {&stream}};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  const auto held = lock();
  if (stream_of(handle).capture == nullptr) return fail(cudaErrorIllegalState);
  std::unique_ptr<CUgraph_st> capture{std::exchange(process().capture, nullptr)};
  for (CUstream_st* const stream : capture->streams) stream->capture = nullptr;
  *graph = capture->invalidated ? nullptr : capture.release();
  return *graph == nullptr ? fail(cudaErrorStreamCaptureInvalidated) : cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  const auto held = lock();
  if (meets_capture(stream_of(handle))) return fail(cudaErrorStreamCaptureImplicit);
  const CUgraph_st* const capture = stream_of(handle).capture;
  *status = cudaStreamCaptureStatusNone;
  if (capture != nullptr)
    *status =
        capture->invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** /*dependencies*/,
                                     const cudaGraphEdgeData** /*edges*/, std::size_t* count) {
  const auto held = lock();
  CUgraph_st* const capture = stream_of(handle).capture;
  if (id != nullptr && capture != nullptr) *id = capture->id;
  if (graph != nullptr) *graph = capture;
  if (count != nullptr) *count = 0;
  return cudaStreamIsCapturing(handle, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* /*nodes*/, std::size_t* count) {
  *count = graph->work.size();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{graph->work};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto held = lock();
  return replay(stream, executable->work);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
