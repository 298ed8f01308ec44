// The runtime's launches, and the calls that nvcc writes around them.

#include <cuda.h>

#include <cstring>
#include <tuple>
#include <unordered_map>

#include "tests/simulated_gpu/gpu.h"
#include "tests/simulated_gpu/kernels.h"
#include "tests/simulated_gpu/settings.h"

using namespace ksweep::simulated;

struct CUkern_st {
  const char* name = "unregistered";
  std::size_t most_shared_bytes = 48 << 10;
};

namespace {

/// By the address of the host's function.
CUkern_st& kernel_at(const void* function) {
  static auto* const kernels = new std::unordered_map<const void*, CUkern_st>;
  const auto held = lock();
  return (*kernels)[function];
}

/// From <<< to the launch, between which the arguments may launch other kernels.
std::vector<cudaLaunchConfig_t>& configurations() {
  thread_local std::vector<cudaLaunchConfig_t> stack;
  return stack;
}

bool is_valid(dim3 grid, dim3 block) {
  const std::uint64_t threads = std::uint64_t{block.x} * block.y * block.z;
  return threads >= 1 && threads <= 1024 && grid.x >= 1 && grid.x < 1U << 31U && grid.y >= 1 &&
         grid.y <= 65535 && grid.z >= 1 && grid.z <= 65535;
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* /*binary*/) {
  static void* handle = nullptr;
  return &handle;
}

void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}
void __cudaRegisterVar(void** /*handle*/) {}
char __cudaInitModule(void** /*handle*/) { return 1; }

void __cudaRegisterFunction(void** /*handle*/, const void* function, const char* name) {
  kernel_at(function).name = name;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = &kernel_at(function);
  return cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations().push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes,
                                       cudaStream_t* stream) {
  const cudaLaunchConfig_t& top = configurations().back();
  std::tie(*grid, *block, *shared_bytes, *stream) =
      std::tuple{top.gridDim, top.blockDim, top.dynamicSmemBytes, top.stream};
  configurations().pop_back();
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared_bytes, cudaStream_t stream) {
  if (settings().kernel_images == 0) return fail(cudaErrorNoKernelImageForDevice);
  if (!is_valid(grid, block)) return fail(cudaErrorInvalidConfiguration);
  if (shared_bytes > kernel->most_shared_bytes) return fail(cudaErrorInvalidValue);
  Work work{.name = kernel->name, .bytes = shared_bytes, .grid = grid, .block = block};
  model_kernel(work, arguments);
  return submit(stream, work);
}
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return __cudaLaunchKernel(&kernel_at(function), grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  return cudaLaunchKernel(function, config->gridDim, config->blockDim, arguments,
                          config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  int most = 0;
  cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, thread().gpu);
  if (value > most) return fail(cudaErrorInvalidValue);
  kernel_at(function).most_shared_bytes = value;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*function*/) {
  *attributes = {.maxThreadsPerBlock = 1024,
                 .numRegs = registers_per_thread,
                 .ptxVersion = 90,
                 .binaryVersion = 90};
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*function*/,
                                                                   int /*threads*/,
                                                                   std::size_t /*shared_bytes*/,
                                                                   unsigned /*flags*/) {
  *blocks = 2;
  return cudaSuccess;
}

// The driver's, by which PyTorch and Triton launch what they have compiled at run time.

CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  *module = reinterpret_cast<CUmodule>(&process());
  return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule* module, const char* path) { return cuModuleLoadData(module, path); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  *function = reinterpret_cast<CUfunction>(new CUkern_st{::strdup(name)});
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  std::map<CUfunction_attribute, int> known{{CU_FUNC_ATTRIBUTE_NUM_REGS, registers_per_thread},
                                            {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024}};
  *value = known[attribute];
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    reinterpret_cast<cudaKernel_t>(function)->most_shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetCacheConfig(CUfunction /*function*/, CUfunc_cache /*preference*/) {
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     std::size_t shared_bytes) {
  return static_cast<CUresult>(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
      blocks, function, threads, shared_bytes, 0));
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** /*extra*/) {
  return static_cast<CUresult>(
      __cudaLaunchKernel(reinterpret_cast<cudaKernel_t>(function), {grid_x, grid_y, grid_z},
                         {block_x, block_y, block_z}, arguments, shared_bytes, stream));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* launch, CUfunction function, void** arguments,
                          void** extra) {
  return cuLaunchKernel(function, launch->gridDimX, launch->gridDimY, launch->gridDimZ,
                        launch->blockDimX, launch->blockDimY, launch->blockDimZ,
                        launch->sharedMemBytes, launch->hStream, arguments, extra);
}
