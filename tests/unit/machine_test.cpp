#include <csignal>

#include "harness/core/errors.h"
#include "harness/core/host.h"
#include "harness/process/device_choice.h"
#include "harness/process/diagnosis.h"
#include "tests/support/expectations.h"

namespace ksweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(Death, BySigkillIsOomOnlyIfTheKillerActed) {
  EXPECT_EQ(classify({.wait_status = SIGKILL}).outcome, Outcome::crash);
  EXPECT_EQ(classify({.wait_status = SIGKILL, .oom_killer_acted = true}).outcome, Outcome::oom);
  EXPECT_EQ(classify({.wait_status = SIGSEGV, .oom_killer_acted = true}).outcome, Outcome::crash);
}

TEST(Death, IsOomIfItsLastWordsSaySo) {
  EXPECT_EQ(classify({.wait_status = SIGABRT, .output = "what():  std::bad_alloc\n"}).outcome,
            Outcome::oom);
  EXPECT_EQ(classify({.wait_status = SIGABRT, .output = "std::bad_alloc\nassertion\n"}).outcome,
            Outcome::crash);
}

TEST(Death, GivesTheCauseAndTheOutput) {
  EXPECT_THAT(classify({.wait_status = 3 << 8, .output = "bye"}).evidence,
              AllOf(HasSubstr("status 3"), HasSubstr("bye")));
  EXPECT_EQ(classify(Death{}).outcome, Outcome::crash);
}

TEST(Diagnosis, KnowsEveryFormOfOutOfMemory) {
  for (const char* const message :
       {"CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `x`",
        "cusolver error: CUSOLVER_STATUS_ALLOC_FAILED", "cuFFT error: CUFFT_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"}) {
    EXPECT_EQ(diagnose({.evidence = message}).outcome, Outcome::oom) << message;
    EXPECT_TRUE(diagnose({.evidence = message}).fatal) << message;
  }
  EXPECT_EQ(diagnose({.evidence = "CUDA out of memory."}).outcome, Outcome::oom);
  EXPECT_FALSE(diagnose({.evidence = "CUDA out of memory."}).fatal);
  EXPECT_EQ(diagnose({.evidence = "KeyError\nTraceback:\n  except MemoryError:"}).outcome,
            Outcome::error);
}

TEST(Diagnosis, TakesAnInternalErrorForOomOnlyOnAFullDevice) {
  for (const char* const message :
       {"CUSOLVER_STATUS_INTERNAL_ERROR", "CUDNN_STATUS_INTERNAL_ERROR",
        "GET was unable to find an engine to execute this computation"}) {
    EXPECT_EQ(diagnose({.evidence = message, .gpu_memory = {{1 << 30, 1 << 30}}}).outcome,
              Outcome::error);
    EXPECT_EQ(diagnose({.evidence = message, .gpu_memory = {{1 << 20, 1 << 30}}}).outcome,
              Outcome::oom);
    EXPECT_EQ(diagnose({.evidence = message, .was_refused_memory = true}).outcome, Outcome::oom);
  }
  EXPECT_EQ(diagnose({.evidence = "bad shape", .was_refused_memory = true}).outcome,
            Outcome::error);
}

TEST(Host, HasNoMoreRoomThanItsTightestCgroup) {
  const ScratchDirectory root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  root.write("proc/vmstat", "oom_kill 9\n");
  EXPECT_EQ(Host{root.path()}.available_bytes(), 8000 * 1024);
  EXPECT_EQ(Host{root.path()}.oom_kills(), 9);

  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/step/memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n");
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_EQ(Host{root.path()}.available_bytes(), 4000);
  EXPECT_EQ(Host{root.path()}.oom_kills(), 2);

  root.write("proc/self/cgroup", "4:memory:/job\n");
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "3000\n");
  root.write("sys/fs/cgroup/memory/job/memory.oom_control", "oom_kill_disable 0\noom_kill 4\n");
  EXPECT_EQ(Host{root.path()}.available_bytes(), 3000);
  EXPECT_EQ(Host{root.path()}.oom_kills(), 4);
}

TEST(Host, FindsAGpuWithoutADriver) {
  const ScratchDirectory root;
  root.write("dev/nvidiactl", "");
  root.write("sys/bus/pci/devices/a/vendor", "0x10de\n");
  root.write("sys/bus/pci/devices/a/class", "0x060400\n");
  EXPECT_FALSE(Host{root.path()}.has_nvidia_gpu());
  root.write("sys/bus/pci/devices/a/class", "0x030200\n");
  EXPECT_TRUE(Host{root.path()}.has_nvidia_gpu());
}

TEST(DeviceChoice, AutoTakesTheCpuOnlyWhereNoGpuIsMeant) {
  EXPECT_EQ(choose_device("auto", {.usable = 2}, {.installed = true}), "cuda:0");
  EXPECT_EQ(choose_device("auto", {}, {}), "cpu");
  EXPECT_EQ(choose_device("auto", {}, {.installed = true, .visible_devices = ""}), "cpu");
  EXPECT_THAT(refusal<MachineError>([] {
                choose_device("auto", {.why_none = "an old driver"}, {.installed = true});
              }),
              AllOf(HasSubstr("an old driver"), HasSubstr("--device cpu")));
}

TEST(MemoryLimit, LeavesRoomForACaseAndAdvisesOneThatDoes) {
  EXPECT_EQ(choose_memory_limit({}, {}, 5), std::nullopt);
  EXPECT_EQ(choose_memory_limit({}, 1 << 30, 5), (1 << 30) + 5);
  EXPECT_THAT(refusal<MachineError>([] { choose_memory_limit(32 << 20, {}, 5); }),
              HasSubstr("at least 33 MiB"));
  EXPECT_EQ(choose_memory_limit(33 << 20, 1 << 30, 5), 33 << 20);
}

TEST(DeviceChoice, CudaNeedsThatGpu) {
  EXPECT_EQ(choose_device("cuda:1", {.usable = 2}, {}), "cuda:1");
  EXPECT_THAT(refusal<MachineError>([] { choose_device("cuda:2", {.usable = 2}, {}); }),
              HasSubstr("from 0 to 1"));
  EXPECT_THAT(refusal<MachineError>([] { choose_device("cuda", {}, {}); }),
              HasSubstr("no NVIDIA GPU"));
}

}  // namespace
}  // namespace ksweep::testing
