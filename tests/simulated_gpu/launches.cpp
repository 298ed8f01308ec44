// The runtime's launches, and the calls that nvcc writes around them.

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

// The driver's, by which PyTorch launches what it compiled with NVRTC.
extern "C" {

int cuModuleLoadData(void** module, const void* /*image*/) {
  *module = &process();
  return 0;
}

int cuModuleGetFunction(cudaKernel_t* kernel, void* /*module*/, const char* name) {
  *kernel = new CUkern_st{::strdup(name)};
  return 0;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, nullptr, 0, 0, 0);
}

int cuLaunchKernel(cudaKernel_t kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   cudaStream_t stream, void** arguments) {
  return __cudaLaunchKernel(kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                            arguments, shared_bytes, stream);
}
}
