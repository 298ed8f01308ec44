// Loaded in place of the driver's NVML. $STAND_IN_GPU holds the SM clock, the throttle reasons and
// the number of processes. It has no function that changes a setting.

#include <array>
#include <cstdlib>
#include <cstring>
#include <sstream>

namespace {

unsigned state(std::size_t field) {
  std::array<unsigned, 3> values{};
  std::istringstream{std::getenv("STAND_IN_GPU")} >> values[0] >> values[1] >> values[2];
  return values.at(field);
}

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByUUID(const char* uuid, void** /*device*/) {
  return std::strcmp(uuid, "GPU-ab000000-0000-0000-0000-000000000001") == 0 ? 0 : 6;
}

int nvmlDeviceGetClockInfo(void* /*device*/, int clock, unsigned* mhz) {
  *mhz = clock == 1 ? state(0) : 5000;
  return 0;
}

int nvmlDeviceGetMaxClockInfo(void* /*device*/, int /*clock*/, unsigned* mhz) {
  *mhz = 2000;
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*device*/, unsigned long long* reasons) {
  *reasons = state(1);
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void* /*device*/, unsigned* count, void* /*list*/) {
  const bool fits = *count >= state(2);
  *count = state(2) + (fits ? 0 : 5);
  return fits ? 0 : 7;
}
}
