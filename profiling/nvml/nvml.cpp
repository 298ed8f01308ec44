#include "profiling/nvml/nvml.h"

#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <vector>

namespace ksweep::profiling {
namespace {

// From nvml.h, which only the driver's development package has.
constexpr int insufficient_size = 7;
constexpr int function_not_found = 13;
constexpr int sm_clock = 1;
constexpr int memory_clock = 2;
/// Power cap, hardware slowdown, software and hardware thermal slowdown, and power brake.
constexpr unsigned long long throttle_reasons = 0x4U | 0x8U | 0x20U | 0x40U | 0x80U;
constexpr unsigned long long clocks_set_by_user = 0x2U;

void require(int result, const std::string& doing) {
  if (result != 0)
    throw std::runtime_error("NVML gave error " + std::to_string(result) + " while " + doing);
}

}  // namespace

template <typename... Arguments>
int Nvml::call(const char* function, Arguments... arguments) const {
  void* const address = ::dlsym(library_.get(), function);
  if (address == nullptr) return function_not_found;
  return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
}

Nvml::Nvml(const std::string& uuid, const std::string& library) {
  void* const handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr)
    throw std::runtime_error(library + " was not found; it comes with the NVIDIA driver");
  library_.reset(handle, ::dlclose);
  require(call("nvmlInit_v2"), "starting");
  session_.reset(::dlsym(handle, "nvmlShutdown"), [](void* shut_down) {
    if (shut_down != nullptr) reinterpret_cast<int (*)()>(shut_down)();
  });
  if (!uuid.empty()) {
    require(call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device_), "finding " + uuid);
    return;
  }
  unsigned count = 0;
  require(call("nvmlDeviceGetCount_v2", &count), "counting the GPUs");
  if (count != 1) throw std::runtime_error("this PyTorch does not say which of the GPUs it uses");
  require(call("nvmlDeviceGetHandleByIndex_v2", 0U, &device_), "finding the GPU");
}

std::string Nvml::driver_version() const {
  std::array<char, 96> text{};
  call("nvmlSystemGetDriverVersion", text.data(), static_cast<unsigned>(text.size() - 1));
  return text.data();
}

std::optional<Clocks> Nvml::clocks() const {
  Clocks clocks;
  if (call("nvmlDeviceGetClockInfo", device_, sm_clock, &clocks.sm_mhz) != 0) return std::nullopt;
  call("nvmlDeviceGetClockInfo", device_, memory_clock, &clocks.memory_mhz);
  unsigned usual = 0;
  if (call("nvmlDeviceGetDefaultApplicationsClock", device_, sm_clock, &usual) != 0)
    call("nvmlDeviceGetMaxClockInfo", device_, sm_clock, &usual);
  unsigned long long reasons = 0;
  if (call("nvmlDeviceGetCurrentClocksEventReasons", device_, &reasons) != 0) {
    call("nvmlDeviceGetCurrentClocksThrottleReasons", device_, &reasons);
  }
  const bool low = 4 * clocks.sm_mhz < 3 * usual && (reasons & clocks_set_by_user) == 0;
  clocks.throttled = (reasons & throttle_reasons) != 0 || low;
  return clocks;
}

std::optional<std::int64_t> Nvml::processes() const {
  // With room for none, it answers with their number.
  unsigned count = 0;
  const int result =
      call("nvmlDeviceGetComputeRunningProcesses_v3", device_, &count, static_cast<void*>(nullptr));
  if (result != 0 && result != insufficient_size) return std::nullopt;
  if (count == 0) return 0;
  // That number may include a margin for newcomers, so the list is fetched too.
  std::vector<std::array<std::uint64_t, 3>> list(count + 16);
  count = static_cast<unsigned>(list.size());
  if (call("nvmlDeviceGetComputeRunningProcesses_v3", device_, &count,
           static_cast<void*>(list.data())) != 0)
    return std::nullopt;
  return count;
}

}  // namespace ksweep::profiling
