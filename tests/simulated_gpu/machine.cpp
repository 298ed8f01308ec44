#include "tests/simulated_gpu/machine.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "tests/simulated_gpu/settings.h"

namespace ksweep::simulated::machine {
namespace {

constexpr int slots = 64;

/// A context is a lock on one byte of an empty file, so it goes with its process however that ends.
/// Each `simulated-gpu` command has bytes of its own. Whether the request was granted, or would be.
bool lock(int request, int gpu, int slot) {
  static const int file = ::open(own_file("contexts").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  const char* const command = std::getenv("SIMULATED_GPU_ID");
  const off_t id = command == nullptr ? ::getpid() : std::strtol(command, nullptr, 10);
  struct flock byte{
      .l_type = F_WRLCK, .l_start = (((id * slots) + gpu) * slots) + slot, .l_len = 1};
  return ::fcntl(file, request, &byte) == 0 && (request == F_SETLK || byte.l_type == F_UNLCK);
}

}  // namespace

cudaError_t open_context(int gpu) {
  if (is_lost(gpu)) return cudaErrorDevicesUnavailable;
  if (settings().exclusive != 0)
    return lock(F_SETLK, gpu, 0) ? cudaSuccess : cudaErrorDevicesUnavailable;
  for (int slot = 0; slot < slots && slot < settings().room_for_contexts; ++slot) {
    if (lock(F_SETLK, gpu, slot)) return cudaSuccess;
  }
  return cudaErrorMemoryAllocation;
}

int count_contexts(int gpu) {
  int count = 0;
  // Unlike F_GETLK, this also sees the locks of this process.
  for (int slot = 0; slot < slots; ++slot) count += lock(F_OFD_GETLK, gpu, slot) ? 0 : 1;
  return count;
}

bool is_lost(int gpu) {
  return !settings().lost.empty() && std::filesystem::exists(settings().lost + std::to_string(gpu));
}

std::string own_file(const char* name) {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&own_file), &library);
  return std::filesystem::path{library.dli_fname}.replace_filename(name);
}

}  // namespace ksweep::simulated::machine
