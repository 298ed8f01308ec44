#include "harness/device/cuda/cuda_device.h"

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
  CudaDevice open(int index = 0) {
    return CudaDevice{index, [this] { return current; }};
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
  EXPECT_TRUE(device.is_healthy());
}

TEST_F(CudaDeviceTest, AKernelFaultSurfacesInItsOwnSampleAndSticks) {
  {
    CudaDevice device = open();
    const Loop faulting = [](std::int64_t) {
      simulated::process().fault = cudaErrorIllegalAddress;
    };
    EXPECT_THAT(refusal<MachineError>([&] { device.time(faulting, 1, {}); }),
                HasSubstr("cudaErrorIllegalAddress"));
    EXPECT_FALSE(device.is_healthy());
  }
  EXPECT_EQ(simulated::process().live_events, 0);
}

TEST_F(CudaDeviceTest, DescribesTheChosenGpu) {
  CudaDevice device = open(1);
  EXPECT_EQ(simulated::thread().gpu, 1);
  EXPECT_EQ(device.name(), "cuda:1");
  EXPECT_EQ(device.facts().at("device_name"), "simulated GPU");
  EXPECT_EQ(device.facts().at("driver_cuda"), "13.0");
  settings().memory_mib = 1;
  EXPECT_EQ(device.memory_left()->free_bytes, 1 << 20);
}

TEST_F(CudaDeviceTest, NamesTheArchitectureThatTheBuildLacks) {
  settings().kernel_images = 0;
  EXPECT_THAT(refusal<MachineError>([&] { open(); }), HasSubstr("CMAKE_CUDA_ARCHITECTURES=90"));
}

TEST_F(CudaDeviceTest, TellsAnOldDriverFromNone) {
  EXPECT_EQ(count_gpus().usable, 2);
  settings().driver = 12020;
  EXPECT_EQ(count_gpus().usable, 0);
  EXPECT_THAT(count_gpus().obstacle, HasSubstr("supports CUDA 12.2"));
  settings().driver = 0;
  EXPECT_THAT(count_gpus().obstacle, HasSubstr("no NVIDIA driver"));
}

}  // namespace
}  // namespace ksweep::testing
