// Whole sweeps through the real probe, sampler, timed loop and CUDA timer, on the simulated GPU.

#include <gmock/gmock.h>

#include "harness/report/report.h"
#include "harness/sweep/sweep.h"
#include "harness/timer/cuda_device.h"
#include "harness/timer/timing.h"
#include "profiling/cupti/tracer.h"
#include "tests/simulated_gpu/machine.h"
#include "tests/support/expectations.h"
#include "tests/support/simulated_test.h"

namespace ksweep::testing {
namespace {

using namespace std::chrono_literals;
using simulated::clock::spend;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

simulated::Settings& gpu() { return simulated::settings(); }

cudaStream_t& current() {
  static cudaStream_t stream = nullptr;
  return stream;
}

/// One call, given the number of calls before it.
using Call = std::function<void(int)>;

struct Kernel {
  Call call;
  std::function<void()> reset;
};

/// A worker without PyTorch.
class KernelWorker final : public Connection {
 public:
  explicit KernelWorker(const std::map<std::string, Kernel>& kernels) : kernels_(&kernels) {}

  Response call(const protocol::Request& request, Nanos /*limit*/) override {
    const Nanos before{simulated::clock::now()};
    protocol::Reply reply = protocol::Done{};
    if (std::holds_alternative<protocol::Hello>(request)) {
      Provenance facts = device_.facts();
      facts.insert({{"cupti", profiling::load_cupti(CUPTI)},
                    {"compute_capability", "9.0"},
                    {"device_name", "simulated GPU"},
                    {"device_uuid", "GPU-00000000-0000-0000-0000-000000000000"}});
      reply = protocol::Ready{facts, device_.method()};
    } else if (const auto* const prepare = std::get_if<protocol::Prepare>(&request)) {
      kernel_ = kernels_->at(to_text(*find_value(prepare->point, "impl")));
      calls_ = 0;
      reply = protocol::Prepared{.per_call = static_cast<bool>(kernel_.reset)};
    } else if (const auto* const measure = std::get_if<protocol::Measure>(&request)) {
      reply = serve(*measure);
    } else if (std::holds_alternative<protocol::Survey>(request)) {
      reply = protocol::Gpus{gpu().gpus};
    }
    return {.reply = reply, .elapsed = Nanos{simulated::clock::now()} - before + 20us};
  }

 private:
  protocol::Reply serve(const protocol::Measure& request) {
    const TimedWork work{[this](std::int64_t calls) {
                           for (std::int64_t i = 0; i < calls; ++i) kernel_.call(calls_++);
                         },
                         kernel_.reset};
    if (request.method == Method::cupti) return take_traced_samples(device_, work, request);
    if (request.method != Method::graph) return take_samples(device_, work, request);
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(current(), cudaStreamCaptureModeGlobal);
    work.loop(request.iterations);
    if (cudaStreamEndCapture(current(), &graph) != cudaSuccess)
      return protocol::Failure{.evidence = cudaGetErrorName(cudaGetLastError())};
    const std::unique_ptr<CUgraph_st> owner{graph};
    return take_samples(
        device_, {[graph](std::int64_t) { simulated::replay(current(), graph->work); }}, request);
  }

  const std::map<std::string, Kernel>* kernels_;
  CudaDevice device_{current};
  Kernel kernel_;
  int calls_ = 0;
};

Call takes(double microseconds, int launches = 1) {
  return [=](int) {
    for (int i = 0; i < launches; ++i) launch(current(), microseconds);
  };
}

/// `side_us` on another stream, which the current one waits for but not the other way round.
Call joins_unforked(double side_us, double own_us) {
  cudaEvent_t done = nullptr;
  cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
  return [=, side = side_stream()](int) {
    launch(side, side_us);
    cudaEventRecord(done, side);
    cudaStreamWaitEvent(current(), done);
    launch(current(), own_us);
  };
}

Call waits_when(bool (*condition)(int)) {
  return [condition](int earlier) {
    launch(current(), 100);
    if (condition(earlier)) cudaDeviceSynchronize();
  };
}

std::string table_of(const Results& results) {
  return render_text(make_report(results), Colour::off);
}

class GpuTiming : public SimulatedTest {
 protected:
  GpuTiming() { cudaStreamCreate(&current()); }

  /// The last record of each case. The impls run in the order of their names.
  Results sweep(const std::map<std::string, Kernel>& kernels, std::vector<Dimension> axes = {}) {
    Dimension& impls = axes.emplace_back(Dimension{.name = "impl"});
    for (const auto& entry : kernels) impls.values.emplace_back(entry.first);
    Results results{.header = {.plan = {.grid = Grid{axes}, .settings = settings}},
                    .records = finished};
    const Launcher launcher = [&] { return std::make_unique<KernelWorker>(kernels); };
    Pool pool{{.launchers = {{"", launcher}},
               .worker = {.hello = {.device = "cuda"}},
               .nvml_library = simulated::machine::own_file("libnvidia-ml.so.1")}};
    results.header.provenance = pool.provenance();
    run_sweep(results, make_cells(results.header.plan), {&pool},
              {[this](const Record&, bool replaces) { repeats += replaces ? 1 : 0; }});
    return results;
  }

  Record time(const Kernel& kernel) { return sweep({{"only", kernel}}).at(0); }

  Settings settings;
  std::map<std::size_t, Record> finished;
  int repeats = 0;
};

TEST_F(GpuTiming, KeepsAShortKernelApartFromItsLongLaunch) {
  gpu().launch_ns = 50'000;
  const Measurement timing = *time({takes(5)}).timing;
  EXPECT_EQ(timing.method, "cuda_blocked");
  EXPECT_NEAR(timing.median_ns, 5'000, 150);
  EXPECT_NEAR(timing.host_ns, 50'000, 1);

  settings.method = Method::events;
  EXPECT_NEAR(time({takes(5)}).timing->median_ns, 50'000, 500);
}

TEST_F(GpuTiming, LeavesTheFlushAndTheResetOutOfTheTime) {
  std::size_t fills = 0;  // The cache is warm unless one has come since the reset.
  const Kernel kernel{
      .call =
          [&](int) {
            launch(current(),
                   simulated::process().bytes_filled >= fills + (100U << 20U) ? 1000 : 400);
          },
      .reset =
          [&] {
            launch(current(), 3000);
            fills = simulated::process().bytes_filled;
          }};
  const Results results = sweep({{"only", kernel}}, {{"cache", {"cold", "warm"}}});
  EXPECT_NEAR(results.at(0).timing->median_ns, 1e6, 3e3);
  EXPECT_NEAR(results.at(1).timing->median_ns, 4e5, 3e3);
  EXPECT_EQ(results.at(0).timing->method, "cuda_blocked_cold");
  EXPECT_EQ(results.at(1).timing->method, "cuda_blocked_per_call");
}

TEST_F(GpuTiming, WorkThatWaitsFinishesAndIsLabelled) {
  EXPECT_EQ(time({waits_when([](int earlier) { return earlier == 0; })}).timing->method,
            "cuda_blocked");
  for (const auto condition :
       {+[](int) { return true; }, +[](int earlier) { return earlier > 500; }}) {
    const Record record = time({waits_when(condition)});
    EXPECT_EQ(record.timing->method, "cuda_events");
    EXPECT_THAT(remarks_of(record), ElementsAre(HasSubstr("for the GPU")));
    EXPECT_NEAR(record.timing->median_ns, 105'000, 6'000);
  }
}

TEST_F(GpuTiming, WorkThatFillsTheQueueIsNotBlockedButCanBeAGraph) {
  gpu().launch_ns = 3000;
  EXPECT_EQ(time({takes(1, 900)}).timing->method, "cuda_blocked");
  EXPECT_EQ(time({takes(1, 1500)}).timing->method, "cuda_events");
  settings.method = Method::graph;
  const Measurement timing = *time({takes(1, 7000)}).timing;
  EXPECT_EQ(timing.method, "cuda_graph");
  EXPECT_NEAR(timing.median_ns, 7e6, 1e4);
}

TEST_F(GpuTiming, WorkOnTheHostAloneNeverReadsAsNothing) {
  for (const double host_us : {0.1, 30.0, 2000.0}) {
    const Record record = time({[host_us](int) { spend(std::llround(host_us * 1e3)); }});
    EXPECT_NEAR(record.timing->median_ns, host_us * 1e3, host_us * 10);
    EXPECT_THAT(remarks_of(record), ElementsAre(HasSubstr("the host's time")));
  }
}

TEST_F(GpuTiming, CountsWorkLeftOnAnotherStream) {
  for (const std::int64_t context_events : {1, 0}) {
    gpu().context_events = context_events;
    for (const int from_call : {0, 500}) {
      const Record record = time({[from_call, side = side_stream()](int earlier) {
        launch(current(), 5);
        if (earlier >= from_call) launch(side, 300);
      }});
      if (context_events == 0 && from_call > 0) continue;
      EXPECT_EQ(record.timing->method, "cuda_synchronized");
      if (from_call == 0) {  // Two launches, and then the kernel.
        EXPECT_NEAR(record.timing->median_ns, 310'000, 6'000);
      }
    }
  }
}

TEST_F(GpuTiming, FindsWorkOnAnotherStreamThatEndsBeforeTheHostDoes) {
  for (const Method method : {Method::blocked, Method::graph}) {
    settings.method = method;
    const Record record = time({[side = side_stream()](int) {
      launch(side, 20);
      spend(60'000);
      launch(current(), 2);
    }});
    EXPECT_EQ(record.timing->method, "cuda_synchronized");
  }
}

TEST_F(GpuTiming, OneCallNeverOverlapsTheNext) {
  const std::array streams{side_stream(), side_stream(), side_stream(), side_stream()};
  const auto on_the_next_stream = [&](int earlier) { launch(streams.at(earlier % 4), 200); };
  const auto hands_over = [&, done = cudaEvent_t{}](int) mutable {
    if (done == nullptr) cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
    launch(current(), 185);
    cudaEventRecord(done, current());
    cudaStreamWaitEvent(streams[0], done);
    launch(streams[0], 15);
  };
  for (const Method method : {Method::blocked, Method::graph, Method::cupti}) {
    settings.method = method;
    for (const Call& call : {Call{on_the_next_stream}, Call{hands_over}})
      EXPECT_NEAR(time({call}).timing->median_ns, 203'000, 4'000) << to_text(method);
  }
}

TEST_F(GpuTiming, CountsWorkThatIsJoinedButNotForked) {
  for (const std::int64_t launch_ns : {1'000, 5'000, 50'000}) {
    for (const double side_us : {8.0, 50.0, 4000.0}) {
      gpu().launch_ns = launch_ns;
      const Record record = time({joins_unforked(side_us, 5)});
      EXPECT_EQ(record.timing->method, "cuda_blocked");
      EXPECT_GE(record.timing->median_ns, side_us * 1e3) << launch_ns;
      EXPECT_LE(record.timing->median_ns, (side_us + 5.1) * 1e3) << launch_ns;
    }
  }
}

TEST_F(GpuTiming, AnOldDriverFindsSuchWorkByItsTimeAndSaysWhatItCanMiss) {
  gpu().context_events = 0;
  const Record record = time({joins_unforked(50, 5)});
  EXPECT_GE(record.timing->median_ns, 50'000);
  EXPECT_THAT(remarks_of(record), ElementsAre(HasSubstr("cannot hold it back")));
  EXPECT_THAT(table_of(sweep({{"a", {takes(5)}}})), HasSubstr("older than CUDA 12.5"));
}

TEST_F(GpuTiming, NoSingleCallDecidesTheMethod) {
  settings.budget = 20ms;
  const std::vector<std::function<void()>> mishaps{[] { spend(300'000'000); },
                                                   [] { spend(3'000'000); }, cudaDeviceSynchronize,
                                                   [side = side_stream()] { launch(side, 2000); }};
  for (const std::function<void()>& mishap : mishaps) {
    for (const int at : {1, 2, 3, 10, 30, 70, 100, 130, 500}) {
      const Record record = time({[&](int earlier) {
        spend(50'000);
        if (earlier == at) mishap();
        launch(current(), 5);
      }});
      EXPECT_EQ(record.timing->method, "cuda_blocked") << at;
      EXPECT_NEAR(record.timing->median_ns, 5'000, 150) << at;
    }
  }
}

TEST_F(GpuTiming, TryingACaseOutRespectsItsBudget) {
  for (const Nanos reset : {Nanos{100ms}, Nanos{600ms}}) {
    const Record record = time({takes(100), [reset] { spend(reset.count()); }});
    EXPECT_EQ(record.timing->method, "cuda_blocked_per_call");
    EXPECT_NEAR(record.timing->median_ns, 100'000, 1'000);
    EXPECT_LT(record.wall, 550ms + (3 * reset));
  }
  settings.budget = 20ms;
  EXPECT_LT(time({takes(4000)}).wall, 20ms + (3 * 4ms));
}

TEST_F(GpuTiming, CuptiTimesTheBusyGpuOnEveryStream) {
  settings.method = Method::cupti;
  const auto overlapping = [side = side_stream()](int) {
    launch(side, 100);
    launch(current(), 100);
    cudaDeviceSynchronize();
    spend(500'000);
    launch(side, 20);
    cudaDeviceSynchronize();
  };
  const Results results =
      sweep({{"a", {overlapping}}, {"b", {takes(7), [] { launch(current(), 900); }}}},
            {{"cache", {"warm", "cold"}}});
  for (const auto& [index, record] : results.records) {
    EXPECT_EQ(record.timing->median_ns, index % 2 == 0 ? 125'000 : 7'000);
    EXPECT_TRUE(record.timing->settled);
    EXPECT_LT(record.wall, 300ms);
    EXPECT_EQ(remarks_of(record).size(), index == 0 ? 1 : 0);  // It is timed as the other arm is.
  }
  EXPECT_EQ(results.at(0).timing->method, "cuda_cupti_per_call");
  EXPECT_EQ(results.at(1).timing->method, "cuda_cupti_per_call");
  EXPECT_EQ(results.at(2).timing->method, "cuda_cupti_cold");
  EXPECT_EQ(time({[](int) { spend(1000); }}).outcome, Outcome::skipped);
}

TEST_F(GpuTiming, CuptiNeverCountsASampleWithRecordsMissing) {
  settings.method = Method::cupti;
  gpu().lossy_traces = 3;  // The first is of no call.
  const Record mended = time({takes(10, 2)});
  EXPECT_EQ(mended.timing->min_ns, 20'000);
  EXPECT_THAT(remarks_of(mended), ElementsAre(HasSubstr("did not count")));
  gpu().lossy_traces = 100;
  const Record lost = time({takes(10, 2)});
  EXPECT_EQ(lost.outcome, Outcome::error);
  EXPECT_THAT(lost.evidence, HasSubstr("CUPTI dropped 1 of its records"));
  gpu().cupti_rival = 1;
  EXPECT_THAT(refusal<MachineError>([&] { time({takes(5)}); }), HasSubstr("another tool"));
}

TEST_F(GpuTiming, TheImplsOfACellShareOneMethod) {
  const std::map<std::string, Kernel> kernels{{"a", {takes(5)}},
                                              {"b", {waits_when([](int) { return true; })}}};
  const Results results = sweep(kernels, {{"n", {1, 2, 3}, true}});
  for (const auto& [index, record] : results.records)
    EXPECT_EQ(record.timing->method, "cuda_events");
  EXPECT_THAT(remarks_of(results.at(0)), ElementsAre(HasSubstr("impl=b")));
  EXPECT_EQ(repeats, 1);
}

TEST_F(GpuTiming, InterleavedArmsShareOneToo) {
  settings.compare = "impl";
  for (const auto condition :
       {+[](int) { return true; }, +[](int earlier) { return earlier > 500; }}) {
    const Results results =
        sweep({{"a", {takes(5)}}, {"b", {waits_when(condition)}}}, {{"n", {1, 2, 3}, true}});
    for (const auto& [index, record] : results.records)
      EXPECT_EQ(record.timing->method, "cuda_events");
  }
  EXPECT_EQ(repeats, 0);
}

TEST_F(GpuTiming, TheArmsOfACellShareOneHold) {
  const Call slow_launch = [](int) {
    spend(Nanos{80us}.count());
    launch(current(), 100);
  };
  const std::map<std::string, Kernel> kernels{{"a", {takes(100)}}, {"b", {slow_launch}}};
  const Nanos needed = time(kernels.at("b")).timing->hold;
  EXPECT_LT(time(kernels.at("a")).timing->hold, needed);
  for (const char* const compared : {"", "impl"}) {
    settings.compare = compared;
    const Results results = sweep(kernels, {{"n", {1, 2, 3}, true}});
    for (const auto& [index, record] : results.records)
      EXPECT_EQ(record.timing->hold, needed) << compared << index;
  }
  EXPECT_EQ(repeats, 1);
}

TEST_F(GpuTiming, ResumingMendsACellThatWasLeftWithTwoMethods) {
  const Kernel waits{waits_when([](int) { return true; })};
  const std::map<std::size_t, Record> mixed{{0, sweep({{"a", {takes(5)}}}).at(0)},
                                            {1, sweep({{"b", waits}}).at(0)}};
  finished = mixed;
  EXPECT_EQ(sweep({{"a", {takes(5)}}, {"b", waits}}).at(0).timing->method, "cuda_events");
}

TEST_F(GpuTiming, ACellThatCannotBeCapturedIsBlockedInstead) {
  settings.method = Method::graph;
  const Results results = sweep({{"a", {takes(5)}}, {"b", {[](int) { launch(nullptr, 5); }}}});
  EXPECT_EQ(results.at(0).timing->method, "cuda_blocked");
  EXPECT_EQ(results.at(1).timing->method, "cuda_blocked");
  EXPECT_THAT(remarks_of(results.at(1)),
              Contains(HasSubstr("cannot be captured (cudaErrorStreamCapture")));
}

TEST_F(GpuTiming, ASlowCaseIsNotProbedIntoATimeout) {
  const Record record = time({takes(25e6)});
  EXPECT_EQ(record.outcome, Outcome::ok);
  EXPECT_LT(record.wall, 51s);
}

TEST_F(GpuTiming, KeepsAndFlagsTheSamplesOfAThrottledOrSharedGpu) {
  const Measurement healthy = *time({takes(100)}).timing;
  EXPECT_EQ(std::ssize(healthy.throttled_samples) + healthy.other_processes, 0);
  EXPECT_EQ(healthy.sm_clock_mhz, 1500);

  gpu().other_processes = 2;
  for (const auto& [mhz, reasons] : {std::pair{1100, 0}, {1490, 0x40}, {1100, 0x42}}) {
    gpu().sm_mhz = mhz;
    gpu().clock_reasons = reasons;
    const Results results = sweep({{"only", {takes(100)}}});
    const Measurement timing = *results.at(0).timing;
    EXPECT_EQ(timing.count, healthy.count);
    EXPECT_EQ(std::ssize(timing.throttled_samples), timing.count);
    EXPECT_EQ(timing.other_processes, 2);
    EXPECT_THAT(table_of(results), HasSubstr("throttled, shared GPU"));
  }
}

TEST_F(GpuTiming, ClocksThatAUserLockedLowAreNotThrottled) {
  gpu().sm_mhz = 600;
  gpu().clock_reasons = 0x2;
  EXPECT_THAT(time({takes(100)}).timing->throttled_samples, IsEmpty());
}

}  // namespace
}  // namespace ksweep::testing
