#include "tests/simulated_gpu/memory.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "tests/simulated_gpu/gpu.h"
#include "tests/simulated_gpu/machine.h"
#include "tests/simulated_gpu/settings.h"

using namespace ksweep::simulated;

namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t bytes_a_nanosecond = 1000;

struct Block {
  std::size_t bytes;
  int gpu;
  std::size_t asked = 0;  ///< The rest of a device's block is padding.
};

using Blocks = std::map<const char*, Block>;

Blocks& device_blocks() {
  static auto* const blocks = new Blocks;
  return *blocks;
}

Blocks& pinned_blocks() {
  static auto* const blocks = new Blocks;
  return *blocks;
}

const Block* block_around(const Blocks& blocks, const void* pointer) {
  auto found = blocks.upper_bound(static_cast<const char*>(pointer));
  if (found == blocks.begin()) return nullptr;
  --found;
  return pointer < found->first + found->second.bytes ? &found->second : nullptr;
}

std::size_t whole_pages(std::size_t bytes) { return (bytes + page - 1) / page * page; }
std::size_t total_bytes() { return static_cast<std::size_t>(settings().memory_mib) << 20U; }

/// By the first allocation PyTorch has registered its kernels, and has yet to run one.
bool start_up() {
  auto* const start = reinterpret_cast<void*>(device_range_start);
  const bool reserved =
      ::mmap(start, 2 * device_range_bytes, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) == start;
  const bool has_torch = ::dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  if (reserved && (!has_torch || ::dlopen(machine::own_file("operators.so").c_str(), RTLD_NOW)))
    return true;
  std::fprintf(stderr, "simulated GPU: %s\n", reserved ? ::dlerror() : "no room for its memory");
  std::abort();
}

constexpr char padding = 0x5A;

std::span<char> padding_of(void* pointer, const Block& block) {
  return std::span{static_cast<char*>(on_host(pointer)), block.bytes}.subspan(block.asked);
}

void report_overrun(void* pointer, const Block& block) {
  if (std::ranges::all_of(padding_of(pointer, block), [](char byte) { return byte == padding; }))
    return;
  std::fprintf(stderr, "simulated GPU: a write past an allocation of %zu bytes\n", block.asked);
}

Nanoseconds time_to_move(std::size_t bytes) {
  return 2000 + static_cast<Nanoseconds>(bytes / bytes_a_nanosecond);
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  const clock::Pause unseen;
  [[maybe_unused]] static const bool started = start_up();
  const auto held = lock();
  if (const cudaError_t error = enter_outside_capture()) return error;
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  if (bytes > total_bytes() - context().used_bytes) return fail(cudaErrorMemoryAllocation);
  const std::size_t asked = std::exchange(bytes, whole_pages(bytes + settings().memcheck));
  auto* gap = reinterpret_cast<char*>(device_range_start);
  for (const auto& [start, block] : device_blocks()) {
    if (gap + bytes <= start) break;
    gap = const_cast<char*>(start) + block.bytes;
  }
  if (::mprotect(on_host(gap), bytes, PROT_READ | PROT_WRITE) != 0)
    return fail(cudaErrorMemoryAllocation);
  device_blocks()[gap] = {bytes, thread().gpu, asked};
  if (settings().memcheck != 0) std::ranges::fill(padding_of(gap, device_blocks()[gap]), padding);
  context().used_bytes += bytes;
  *pointer = gap;
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  const auto held = lock();
  if (const cudaError_t error = enter_outside_capture()) return error;
  if (pointer == nullptr) return cudaSuccess;
  const auto entry = device_blocks().extract(static_cast<char*>(pointer));
  if (!entry) return fail(cudaErrorInvalidValue);
  if (settings().memcheck != 0) report_overrun(pointer, entry.mapped());
  const auto [bytes, gpu, asked] = entry.mapped();
  ::madvise(on_host(pointer), bytes, MADV_DONTNEED);
  ::mprotect(on_host(pointer), bytes, PROT_NONE);
  process().contexts.at(gpu).used_bytes -= bytes;
  return wait_until(context().idle_at);
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const auto held = lock();
  if (const cudaError_t error = enter()) return error;
  *total = total_bytes();
  *free = *total - context().used_bytes;
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  const auto held = lock();
  if (const cudaError_t error = enter_outside_capture()) return error;
  *pointer = std::aligned_alloc(page, whole_pages(bytes + 1));
  if (*pointer == nullptr) return fail(cudaErrorMemoryAllocation);
  pinned_blocks()[static_cast<char*>(*pointer)] = {bytes, thread().gpu};
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* pointer) {
  const auto held = lock();
  pinned_blocks().erase(static_cast<char*>(pointer));
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const auto held = lock();
  *attributes = {};
  const bool on_device = is_on_device(pointer);
  if (const Block* block = block_around(on_device ? device_blocks() : pinned_blocks(), pointer))
    *attributes = {.type = on_device ? cudaMemoryTypeDevice : cudaMemoryTypeHost,
                   .device = block->gpu};
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  using enum Work::Kind;
  const auto held = lock();
  const Work::Kind inward = is_on_device(from) ? on_device : to_device;
  const cudaError_t error =
      submit(stream, {.kind = is_on_device(to) ? inward : to_host,
                      .duration = time_to_move(bytes),
                      .bytes = bytes,
                      .effect = [=] { std::memmove(on_host(to), on_host(from), bytes); }});
  const bool pageable = !is_on_device(to) && block_around(pinned_blocks(), to) == nullptr;
  return error == cudaSuccess && pageable ? cudaStreamSynchronize(stream) : error;
}

cudaError_t cudaMemcpyPeerAsync(void* to, int /*gpu*/, const void* from, int /*peer*/,
                                std::size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return error == cudaSuccess ? cudaStreamSynchronize(nullptr) : error;
}

cudaError_t cudaMemsetAsync(void* pointer, int value, std::size_t bytes, cudaStream_t stream) {
  const auto fill = [=] {
    process().bytes_filled += bytes;
    // Giving whole pages back clears them, far sooner than a cache-sized memset would.
    if (value != 0 || bytes < 1U << 20U || bytes % page != 0 ||
        ::madvise(on_host(pointer), bytes, MADV_DONTNEED) != 0)
      std::memset(on_host(pointer), value, bytes);
  };
  return submit(
      stream,
      {.kind = Work::Kind::fill, .duration = time_to_move(bytes), .bytes = bytes, .effect = fill});
}

cudaError_t cudaMemset(void* pointer, int value, std::size_t bytes) {
  return cudaMemsetAsync(pointer, value, bytes, nullptr);
}
