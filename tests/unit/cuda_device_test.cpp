#include "harness/timer/cuda_device.h"

#include <cuda.h>

#include "harness/core/errors.h"
#include "tests/support/expectations.h"
#include "tests/support/simulated_test.h"

namespace ksweep::testing {
namespace {

using simulated::settings;
using ::testing::AllOf;
using ::testing::HasSubstr;

class CudaDeviceTest : public SimulatedTest {
 protected:
  CudaDevice open() {
    return CudaDevice{[this] { return current; }};
  }
  Loop kernel(double microseconds) {
    return [this, microseconds](std::int64_t calls) {
      for (std::int64_t i = 0; i < calls; ++i) launch(current, microseconds);
    };
  }

  cudaStream_t current = nullptr;
};

TEST_F(CudaDeviceTest, TimesTheKernelsNotTheirLaunches) {
  // Only the first launch of the sample is not hidden behind a kernel.
  EXPECT_NEAR(open().time(kernel(100), 10, {}).elapsed_ns, 1'005'000, 1);
}

TEST_F(CudaDeviceTest, FollowsTheCurrentStream) {
  CudaDevice device = open();
  current = side_stream();
  EXPECT_NEAR(device.time(kernel(100), 10, {}).elapsed_ns, 1'005'000, 1);
}

TEST_F(CudaDeviceTest, RefusesASampleThatLeavesTheStream) {
  CudaDevice device = open();
  const Loop wander = [this](std::int64_t calls) {
    current = side_stream();
    kernel(100)(calls);
  };
  EXPECT_THAT(refusal<MachineError>([&] { device.time(wander, 1, {}); }),
              HasSubstr("another stream"));
}

TEST_F(CudaDeviceTest, LeavesOutWorkQueuedBeforeTheSample) {
  CudaDevice device = open();
  launch(current, 5000);
  EXPECT_NEAR(device.time(kernel(1000), 1, {}).elapsed_ns, 1'005'000, 1);
}

TEST_F(CudaDeviceTest, ALaunchBoundLoopReadsAsItsLaunches) {
  settings().launch_ns = 50'000;
  EXPECT_NEAR(open().time(kernel(5), 100, {}).elapsed_ns, 5'005'000, 1);
}

TEST_F(CudaDeviceTest, ARefusedLaunchIsAnErrorNotAFastKernel) {
  CudaDevice device = open();
  const Loop refused = [](std::int64_t) { simulated::fail(cudaErrorInvalidConfiguration); };
  EXPECT_THAT(refusal<MachineError>([&] { device.time(refused, 1, {}); }),
              AllOf(HasSubstr("CUDA error"), HasSubstr("cudaErrorInvalidConfiguration")));
  EXPECT_NO_THROW(device.synchronize());
}

TEST_F(CudaDeviceTest, AKernelFaultSurfacesInItsOwnSampleAndSticks) {
  CudaDevice device = open();
  const Loop faulting = [](std::int64_t) { simulated::process().fault = cudaErrorIllegalAddress; };
  EXPECT_THAT(refusal<MachineError>([&] { device.time(faulting, 1, {}); }),
              HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS (an illegal memory access"));
  EXPECT_THROW(device.synchronize(), MachineError);
}

TEST_F(CudaDeviceTest, DescribesItsDriver) {
  EXPECT_EQ(open().facts(), (Provenance{{"driver_cuda", "13.0"}, {"holds_every_stream", "true"}}));
  settings().context_events = 0;
  EXPECT_EQ(open().facts().at("holds_every_stream"), "false");
  settings().driver = 0;
  EXPECT_EQ(driver_cuda_version(), "");
}

TEST_F(CudaDeviceTest, SaysSoIfItsKernelCannotRun) {
  settings().kernel_images = 0;
  EXPECT_THAT(refusal<MachineError>([&] { open(); }), HasSubstr("the timer's kernel"));
}

static_assert(Driver::l2_cache_size == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE &&
              Driver::without_time == CU_EVENT_DISABLE_TIMING &&
              Driver::non_blocking == CU_STREAM_NON_BLOCKING);

}  // namespace
}  // namespace ksweep::testing
