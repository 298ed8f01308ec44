#include "harness/worker/service.h"

#include <algorithm>
#include <cstdlib>

#include "harness/core/errors.h"
#include "harness/worker/failure.h"
#include "harness/worker/live_case.h"
#include "harness/worker/operator_workload.h"
#include "harness/worker/plugin.h"
#include "harness/worker/start_up.h"
#include "profiling/aten/tracer.h"
#include "profiling/cupti/tracer.h"
#include "profiling/nvtx/range.h"

namespace ksweep {

using profiling::Range;

class Service::Handlers {
 public:
  [[nodiscard]] Device* device() const { return backend_.device.get(); }
  [[nodiscard]] const Backend& backend() const { return backend_; }

  protocol::Reply operator()(const protocol::Describe& request) const {
    protocol::Catalog catalog;
    for (const Scenario& scenario : load_plugin(request.target.path)) {
      catalog.scenarios.push_back(describe(scenario));
    }
    return catalog;
  }

  protocol::Reply operator()(const protocol::Hello& hello) {
    if (hello.protocol != protocol::version) {
      throw MachineError("ksweep and its worker are of different releases; rebuild both");
    }
    const protocol::Target& target = hello.target;
    for (const Call& call : target.calls) require_overload(call);
    if (target.kind == "plugin") {
      const std::vector<Scenario> scenarios = load_plugin(target.path);
      const auto found = std::ranges::find(scenarios, target.name, &Scenario::name);
      if (found == scenarios.end())
        throw InputError(target.path + " has no scenario " + target.name);
      scenario_ = *found;
    }
    backend_ = open_backend(hello);
    Provenance provenance = gather_provenance(*device(), target.path);
    if (const auto cap = backend_.memory->limit(hello.memory_limit_bytes)) {
      provenance["memory_limit_bytes"] = std::to_string(*cap);
    }
    return protocol::Ready{.provenance = std::move(provenance),
                           .method = device()->method(),
                           .shortest_sample = device()->shortest_sample()};
  }

  protocol::Reply operator()(const protocol::Prepare& request) {
    if (device() == nullptr) throw FormatError("prepare came before hello");
    drop_case();
    std::string name =
        (request.call ? request.call->name : scenario_.name) + " " + to_text(request.point);
    std::ranges::replace(name, ',', ' ');
    case_range_.emplace(name);
    const Range range{"prepare"};
    backend_.memory->start_counting();
    counting_ = true;
    case_.emplace(scenario_, request, at::Device{device()->name()});
    device()->synchronize();
    return case_->summary();
  }

  protocol::Reply operator()(const protocol::Measure& request) {
    const TimedWork& work = request.method == Method::graph ? graph_of(request) : timed_work();
    // Counting is free on a GPU, where a first call's peak includes the scratch of autotuning.
    const bool counts = counting_ || on_gpu();
    if (counts) backend_.memory->reset_peak();
    if (request.warmup > 0) {
      const Range range{"warmup"};
      protocol::Measure warmup = request;
      warmup.samples = request.warmup;
      take_samples(*device(), work, warmup);
    }
    const Range range{std::exchange(counting_, false) ? "first_call" : "measure"};
    const auto take = request.method == Method::cupti ? take_traced_samples : take_samples;
    protocol::Timings timings = take(*device(), work, request);
    if (request.inventory) backend_.memory->take_inventory();
    if (counts) timings.peak_bytes = backend_.memory->stop_counting();
    return timings;
  }

  protocol::Reply operator()(const protocol::Profile& request) {
    const TimedWork& work = timed_work();
    set_stage(*device(), work, request.cold);
    const auto call = [&] {
      const Range range{"profile"};
      work.loop(1);
      device()->synchronize();
    };
    if (!request.outside)
      return on_gpu() ? profiling::trace_gpu(call) : profiling::trace_operators(call);
    device()->set_profiling(true);
    call();
    device()->set_profiling(false);
    return profiling::Trace{};
  }

  protocol::Reply operator()(const protocol::Check& request) {
    const Range range{"check"};
    graph_ = {};
    protocol::Verdict verdict = live_case().check(request);
    device()->synchronize();
    return verdict;
  }

  protocol::Reply operator()(const protocol::Release& /*request*/) {
    drop_case();
    const protocol::Done done{backend_.memory ? backend_.memory->release() : std::nullopt};
    case_range_.reset();
    return done;
  }

  protocol::Reply operator()(const protocol::Exit& request) const {
    std::exit(request.status);  // In good order, so that a profiler can write its report.
  }

 private:
  LiveCase& live_case() {
    if (!case_) throw FormatError("no case is prepared");
    return *case_;
  }

  const TimedWork& timed_work() {
    if (!live_case().work().loop) throw FormatError("the case has been checked, and cannot run");
    return live_case().work();
  }

  const TimedWork& graph_of(const protocol::Measure& request) {
    if (!on_gpu()) throw FormatError("only a GPU has graphs");
    const std::int64_t calls = request.cold ? 1 : request.iterations;
    if (!graph_.loop || calls != graph_calls_) {
      graph_ = {};
      graph_.loop = backend_.capture(timed_work().loop, calls);
      graph_calls_ = calls;
    }
    return graph_;
  }

  void drop_case() {
    graph_ = {};
    case_.reset();
  }

  [[nodiscard]] bool on_gpu() const { return device()->name() != "cpu"; }

  Scenario scenario_;
  Backend backend_;
  std::optional<Range> case_range_;
  std::optional<LiveCase> case_;
  TimedWork graph_;
  std::int64_t graph_calls_ = 0;
  bool counting_ = false;  ///< Until the case's first call is over.
};

Service::Service() : handlers_(std::make_unique<Handlers>()) {}

Service::~Service() = default;

protocol::Reply Service::handle(const protocol::Request& request) {
  try {
    return std::visit(*handlers_, request);
  } catch (...) {
    return classify(std::current_exception(), handlers_->backend());
  }
}

}  // namespace ksweep
