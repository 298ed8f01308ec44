#include "harness/worker/service.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "harness/core/ranges.h"
#include "harness/worker/failure.h"
#include "harness/worker/global_state.h"
#include "harness/worker/live_case.h"
#include "harness/worker/operator_workload.h"
#include "harness/worker/plugin.h"
#include "harness/worker/start_up.h"
#include "harness/worker/switches.h"
#include "profiling/aten/tracer.h"
#include "profiling/cupti/tracer.h"
#include "profiling/nvtx/range.h"

namespace ksweep {

namespace {

using profiling::Range;

class Handlers {
 public:
  [[nodiscard]] Device& device() const {
    if (!backend_.device) throw std::runtime_error("a request came before hello");
    return *backend_.device;
  }
  [[nodiscard]] const Backend& backend() const { return backend_; }

  protocol::Reply operator()(const protocol::Describe& request) const {
    return protocol::Catalog{map_each(load_plugin(request.code), describe)};
  }

  protocol::Reply operator()(const protocol::Hello& hello) {
    if (hello.protocol != protocol::version) {
      throw std::runtime_error("ksweep and its worker are of different releases; rebuild both");
    }
    if (!hello.code.empty()) {
      const std::vector<Scenario> scenarios = load_plugin(hello.code);
      const auto found = std::ranges::find(scenarios, hello.scenario, &Scenario::name);
      if (found == scenarios.end())
        throw std::runtime_error(hello.code + " has no scenario " + hello.scenario);
      scenario_ = *found;
    }
    impls_ = hello.impls;
    backend_ = open_backend(hello);
    switches_ = {};
    first_state_ = state_without_switches();
    return protocol::Ready{.provenance = gather_provenance(device(), hello.code),
                           .method = device().method(),
                           .held_bytes = backend_.memory->held(),
                           .pid = ::getpid()};
  }

  protocol::Reply operator()(const protocol::LimitMemory& request) const {
    return protocol::Cap{backend_.memory->limit(request.bytes)};
  }

  protocol::Reply operator()(const protocol::Survey& /*request*/) const { return survey_cuda(); }

  protocol::Reply operator()(const protocol::ListOverloads& request) const {
    return list_overloads(request.name);
  }

  protocol::Reply operator()(const protocol::LoadImpl& request) {
    impl_ = load_impl(impls_.at(request.name));
    return protocol::Done{};
  }

  protocol::Reply operator()(const protocol::Prepare& request) {
    const at::Device place{device().name()};
    drop_case();
    case_range_.emplace(request.label);
    const Range range{"prepare"};
    backend_.memory->start_counting();
    counting_ = true;
    switches_.apply({request.point, place});
    if (impls_.contains(text_of(request.point, "impl"))) {
      case_.emplace(scenario_, for_own_impl(request), place, impl_);
    } else {
      case_.emplace(scenario_, request, place);
    }
    device().synchronize();
    return case_->summary();
  }

  protocol::Reply operator()(const protocol::Capture& /*request*/) const {
    throw std::runtime_error("only the Python worker captures");
  }

  protocol::Reply operator()(const protocol::Measure& request) {
    TimedWork work = request.method == Method::graph ? graph_of(request) : timed_work();
    // Counting is free on a GPU, where a first call's peak includes the scratch of autotuning.
    const bool counts = counting_ || on_gpu();
    if (counts) backend_.memory->reset_peak();
    if (counts && work.before_call) {
      work.before_call = [this, untimed = std::move(work.before_call)] {
        untimed();
        backend_.memory->reset_peak();
      };
    }
    if (request.warmup > 0) {
      const Range range{"warmup"};
      protocol::Measure warmup = request;
      warmup.samples = request.warmup;
      take_samples(device(), work, warmup);
    }
    const bool is_first = std::exchange(counting_, false);
    const Range range{is_first ? "first_call" : "measure"};
    const auto take = request.method == Method::cupti ? take_traced_samples : take_samples;
    protocol::Timings timings = take(device(), work, request);
    if (request.inventory) backend_.memory->take_inventory();
    if (counts) timings.peak_bytes = backend_.memory->stop_counting();
    timings.copied_bytes = work.copied_bytes();
    if (is_first) timings.switches = read_switches(at::Device{device().name()});
    timings.gpus = backend_.count_contexts();
    return timings;
  }

  /// Its first call has given that.
  protocol::Reply operator()(const protocol::CountMemory& /*request*/) const {
    return protocol::Done{};
  }

  protocol::Reply operator()(const protocol::Profile& request) {
    const TimedWork& work = timed_work();
    set_stage(device(), work, request.cold);
    const auto call = [&] {
      const Range range{"profile"};
      work.loop(1);
      device().synchronize();
    };
    if (!request.outside)
      return on_gpu() ? profiling::trace_gpu(call) : profiling::trace_operators(call);
    device().set_profiling(true);
    call();
    device().set_profiling(false);
    return profiling::Trace{};
  }

  template <typename Request>
    requires std::invocable<Answers&, const Request&>
  protocol::Reply operator()(const Request& request) {
    if (!check_range_) check_range_.emplace("check");
    graph_ = {};
    protocol::Reply reply = live_case().answers()(request);
    device().synchronize();
    return reply;
  }

  protocol::Reply operator()(const protocol::Release& /*request*/) {
    drop_case();
    const protocol::Done done{backend_.memory ? backend_.memory->release() : std::nullopt,
                              backend_.memory && state_without_switches() != first_state_};
    case_range_.reset();
    return done;
  }

  protocol::Reply operator()(const protocol::Exit& request) const {
    std::exit(static_cast<int>(
        request.status));  // In good order, so that a profiler can write its report.
  }

 private:
  [[nodiscard]] std::string state_without_switches() const {
    switches_.apply({{}, at::kCPU});
    return global_state();
  }

  /// An added impl gets the inputs and the check of the first of the scenario's own.
  [[nodiscard]] protocol::Prepare for_own_impl(protocol::Prepare request) const {
    const auto own = std::ranges::find(scenario_.axes, "impl", &Axis::name);
    request.point = without(request.point, {"impl"});
    if (own != scenario_.axes.end() && !own->defaults.empty())
      request.point.emplace_back("impl", own->defaults[0]);
    return request;
  }

  LiveCase& live_case() {
    if (!case_) throw std::runtime_error("no case is prepared");
    return *case_;
  }

  const TimedWork& timed_work() {
    if (!live_case().work().loop)
      throw std::runtime_error("the case has been checked, and cannot run");
    return live_case().work();
  }

  const TimedWork& graph_of(const protocol::Measure& request) {
    if (!on_gpu()) throw std::runtime_error("only a GPU has graphs");
    const std::int64_t calls = request.cold ? 1 : request.iterations;
    if (!graph_.loop || calls != graph_calls_) {
      graph_ = {};
      graph_.loop = backend_.capture(timed_work().loop, calls);
      graph_calls_ = calls;
    }
    return graph_;
  }

  void drop_case() {
    check_range_.reset();
    graph_ = {};
    case_.reset();
  }

  [[nodiscard]] bool on_gpu() const { return device().name() != "cpu"; }

  Scenario scenario_;
  std::map<std::string, std::string> impls_;
  Function impl_;  ///< The one of those that was loaded, after which no other impl comes.
  Backend backend_;
  SwitchDefaults switches_;
  std::string first_state_;
  std::optional<Range> case_range_;
  std::optional<Range> check_range_;
  std::optional<LiveCase> case_;
  TimedWork graph_;
  std::int64_t graph_calls_ = 0;
  bool counting_ = false;  ///< Until the case's first call is over.
};

}  // namespace

Service make_service() {
  return [handlers =
              std::make_shared<Handlers>()](const protocol::Request& request) -> protocol::Reply {
    try {
      return std::visit(*handlers, request);
    } catch (...) {
      return classify(std::current_exception(), handlers->backend());
    }
  };
}

}  // namespace ksweep
