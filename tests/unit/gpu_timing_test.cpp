// Whole sweeps through the real probe, sampler, timed loop and CUDA timer, over the stand-in GPU.

#include <gmock/gmock.h>

#include <cstdlib>

#include "harness/device/cuda/cuda_device.h"
#include "harness/results/report.h"
#include "harness/supervisor/sweep.h"
#include "harness/worker/timing.h"
#include "tests/support/stand_in_cuda.h"

namespace ksweep::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// One call, given the number of calls before it.
using Call = std::function<void(int)>;

struct Kernel {
  Call call;
  std::function<void()> reset;
  bool captures = true;
};

class StandInWorker final : public Worker {
 public:
  explicit StandInWorker(const std::map<std::string, Kernel>& kernels) : kernels_(&kernels) {}

  Response call(const protocol::Request& request, Nanos /*limit*/) override {
    const Nanos before = gpu().now();
    protocol::Reply reply = protocol::Done{};
    if (std::holds_alternative<protocol::Hello>(request)) {
      reply = protocol::Ready{device_.facts(), device_.method(), device_.shortest_sample()};
    } else if (const auto* const prepare = std::get_if<protocol::Prepare>(&request)) {
      kernel_ = kernels_->at(to_text(*find_value(prepare->point, "impl")));
      calls_ = 0;
      reply = protocol::Prepared{.per_call = static_cast<bool>(kernel_.reset)};
    } else if (const auto* const measure = std::get_if<protocol::Measure>(&request)) {
      reply = serve(*measure);
    } else if (std::holds_alternative<protocol::Check>(request)) {
      reply = protocol::Verdict{};
    }
    return {.reply = reply, .elapsed = gpu().now() - before + 20us};
  }

 private:
  protocol::Reply serve(const protocol::Measure& request) {
    if (request.method == Method::graph && !kernel_.captures)
      return protocol::Failure{.evidence = "error 900"};
    const Loop loop = [this](std::int64_t calls) {
      for (std::int64_t i = 0; i < calls; ++i) kernel_.call(calls_++);
    };
    const Loop replay = [&loop](std::int64_t calls) {
      gpu().replaying = true;
      loop(calls);
      gpu().replaying = false;
    };
    return take_samples(device_, {request.method == Method::graph ? replay : loop, kernel_.reset},
                        request);
  }

  const std::map<std::string, Kernel>* kernels_;
  CudaDevice device_{0, [] { return nullptr; }, [] { return gpu().now(); }};
  Kernel kernel_;
  int calls_ = 0;
};

Call takes(double microseconds, int launches = 1) {
  return [=](int) {
    for (int i = 0; i < launches; ++i) gpu().launch(nullptr, microseconds);
  };
}

Call waits_when(bool (*condition)(int)) {
  return [condition](int earlier) {
    gpu().launch(nullptr, 100);
    if (condition(earlier)) cudaDeviceSynchronize();
  };
}

class GpuTiming : public ::testing::Test {
 protected:
  GpuTiming() { gpu() = {}; }

  /// The last record of each case. The impls run in the order of their names.
  Results sweep(const std::map<std::string, Kernel>& kernels, std::vector<Dimension> axes = {}) {
    Dimension& impls = axes.emplace_back(Dimension{.name = "impl"});
    for (const auto& entry : kernels) impls.values.emplace_back(entry.first);
    Results results{.header = {.plan = {.grid = Grid{axes}, .settings = settings}},
                    .records = finished};
    const Launcher launcher = [&] { return std::make_unique<StandInWorker>(kernels); };
    Station station{{.launchers = {{"", launcher}}, .nvml_library = nvml}};
    run_sweep(results, make_cells(results.header.plan), {&station},
              {[this](const Record&, bool replaces) { repeats += replaces ? 1 : 0; }});
    return results;
  }

  Record time(const Kernel& kernel) { return sweep({{"only", kernel}}).at(0); }

  Settings settings;
  std::map<std::size_t, Record> finished;
  std::string nvml = "absent.so";
  int repeats = 0;
};

TEST_F(GpuTiming, KeepsAShortKernelApartFromItsLongLaunch) {
  gpu().launch_us = 50;
  const Measurement timing = *time({takes(5)}).measurement;
  EXPECT_EQ(timing.method, "cuda_blocked");
  EXPECT_NEAR(timing.median_ns, 5'000, 150);
  EXPECT_NEAR(timing.host_ns, 50'000, 1);

  settings.method = Method::events;
  EXPECT_NEAR(time({takes(5)}).measurement->median_ns, 50'000, 500);
}

TEST_F(GpuTiming, LeavesTheFlushAndTheResetOutOfTheTime) {
  gpu().memset_us = 5000;
  const Kernel kernel{
      .call = [](int) { gpu().launch(nullptr, std::exchange(gpu().flushed, false) ? 1000 : 400); },
      .reset = [] { gpu().launch(nullptr, 3000); }};
  const Results results = sweep({{"only", kernel}}, {{"cache", {"cold", "warm"}}});
  EXPECT_NEAR(results.at(0).measurement->median_ns, 1e6, 3e3);
  EXPECT_NEAR(results.at(1).measurement->median_ns, 4e5, 3e3);
  EXPECT_EQ(results.at(0).measurement->method, "cuda_blocked_cold");
  EXPECT_EQ(results.at(1).measurement->method, "cuda_blocked_per_call");
}

TEST_F(GpuTiming, WorkThatWaitsFinishesAndIsLabelled) {
  EXPECT_EQ(time({waits_when([](int earlier) { return earlier == 0; })}).measurement->method,
            "cuda_blocked");
  for (const auto condition :
       {+[](int) { return true; }, +[](int earlier) { return earlier > 500; }}) {
    const Record record = time({waits_when(condition)});
    EXPECT_EQ(record.measurement->method, "cuda_events");
    EXPECT_THAT(record.remarks, ElementsAre(HasSubstr("for the GPU")));
    EXPECT_NEAR(record.measurement->median_ns, 105'000, 6'000);
  }
}

TEST_F(GpuTiming, WorkThatFillsTheQueueIsNotBlockedButCanBeAGraph) {
  gpu().launch_us = 3;
  EXPECT_EQ(time({takes(1, 900)}).measurement->method, "cuda_blocked");
  EXPECT_EQ(time({takes(1, 1500)}).measurement->method, "cuda_events");
  settings.method = Method::graph;
  const Measurement timing = *time({takes(1, 7000)}).measurement;
  EXPECT_EQ(timing.method, "cuda_graph");
  EXPECT_NEAR(timing.median_ns, 7e6, 1e4);
}

TEST_F(GpuTiming, WorkOnTheHostAloneNeverReadsAsNothing) {
  for (const double host_us : {0.1, 30.0, 2000.0}) {
    const Record record = time({[host_us](int) { gpu().host_us += host_us; }});
    EXPECT_NEAR(record.measurement->median_ns, host_us * 1e3, host_us * 10);
    EXPECT_THAT(record.remarks, ElementsAre(HasSubstr("the host's time")));
  }
}

TEST_F(GpuTiming, CountsWorkLeftOnAnotherStream) {
  int side = 0;
  const Record record =
      time({[&side](int) { gpu().launch(reinterpret_cast<cudaStream_t>(&side), 300); }});
  EXPECT_EQ(record.measurement->method, "cuda_synchronized");
  EXPECT_NEAR(record.measurement->median_ns, 300'000, 6'000);
}

TEST_F(GpuTiming, TheImplsOfACellShareOneMethod) {
  const std::map<std::string, Kernel> kernels{{"a", {takes(5)}},
                                              {"b", {waits_when([](int) { return true; })}}};
  const Results results = sweep(kernels, {{"n", {1, 2, 3}, true}});
  for (const auto& [index, record] : results.records)
    EXPECT_EQ(record.measurement->method, "cuda_events");
  EXPECT_THAT(results.at(0).remarks, ElementsAre(HasSubstr("impl=b")));
  EXPECT_EQ(repeats, 1);
}

TEST_F(GpuTiming, InterleavedArmsShareOneToo) {
  settings.compare = "impl";
  for (const auto condition :
       {+[](int) { return true; }, +[](int earlier) { return earlier > 500; }}) {
    const Results results =
        sweep({{"a", {takes(5)}}, {"b", {waits_when(condition)}}}, {{"n", {1, 2, 3}, true}});
    for (const auto& [index, record] : results.records)
      EXPECT_EQ(record.measurement->method, "cuda_events");
  }
  EXPECT_EQ(repeats, 0);
}

TEST_F(GpuTiming, ResumingMendsACellThatWasLeftWithTwoMethods) {
  const Kernel waits{waits_when([](int) { return true; })};
  const std::map<std::size_t, Record> mixed{{0, sweep({{"a", {takes(5)}}}).at(0)},
                                            {1, sweep({{"b", waits}}).at(0)}};
  finished = mixed;
  EXPECT_EQ(sweep({{"a", {takes(5)}}, {"b", waits}}).at(0).measurement->method, "cuda_events");
}

TEST_F(GpuTiming, ACellThatCannotBeCapturedIsBlockedInstead) {
  settings.method = Method::graph;
  const Results results = sweep({{"a", {takes(5)}}, {"b", {.call = takes(5), .captures = false}}});
  EXPECT_EQ(results.at(0).measurement->method, "cuda_blocked");
  EXPECT_EQ(results.at(1).measurement->method, "cuda_blocked");
  EXPECT_THAT(results.at(1).remarks, Contains(HasSubstr("cannot be captured (error 900)")));
}

TEST_F(GpuTiming, ASlowCaseIsNotProbedIntoATimeout) {
  const Record record = time({takes(25e6)});
  EXPECT_EQ(record.outcome, Outcome::ok);
  EXPECT_LT(record.wall, 51s);
}

TEST_F(GpuTiming, KeepsAndFlagsTheSamplesOfAThrottledOrSharedGpu) {
  nvml = STAND_IN_NVML;
  ::setenv("STAND_IN_GPU", "2000 0 1", 1);
  const Measurement healthy = *time({takes(100)}).measurement;
  EXPECT_EQ(healthy.throttled + healthy.other_processes, 0);
  EXPECT_EQ(healthy.sm_clock_mhz, 2000);

  for (const char* const state : {"1160 0 3", "1990 64 3"}) {
    ::setenv("STAND_IN_GPU", state, 1);
    const Results results = sweep({{"only", {takes(100)}}});
    const Measurement timing = *results.at(0).measurement;
    EXPECT_EQ(timing.count, healthy.count);
    EXPECT_EQ(timing.throttled, timing.count);
    EXPECT_EQ(timing.other_processes, 2);
    EXPECT_THAT(render_text(make_report(results), Colour::off), HasSubstr("throttled, shared GPU"));
  }
}

}  // namespace
}  // namespace ksweep::testing
