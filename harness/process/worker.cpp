#include "harness/process/worker.h"

#include "harness/core/console.h"
#include "harness/core/host.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/overloads.h"
#include "harness/journal/results.h"
#include "harness/process/diagnosis.h"

namespace ksweep {

namespace {

/// The process died or hung as it started, which another may not.
class StartFailed : public WorkerUnavailable {
  using WorkerUnavailable::WorkerUnavailable;
};

const auto command_start = std::chrono::file_clock::now();

/// TF32 came with Ampere, and NVIDIA's libraries can be told to ignore every request for it.
bool has_tf32(const Provenance& gpu) {
  const std::string major = split(fact(gpu, "compute_capability"), '.')[0];
  return parse_integer(major) >= 8 && variable("NVIDIA_TF32_OVERRIDE") != "0";
}

/// Of its NVTX range. A script's case comes with its labels.
std::string label_for(const protocol::Prepare& request, const protocol::Hello& hello) {
  if (hello.script) return hello.scenario + " " + request.label;
  std::string label = request.call ? request.call->name : hello.scenario;
  for (const auto& [axis, value] : joined(request.point, request.impl_parameters))
    label += " " + axis + "=" + to_text(value);
  return label;
}

}  // namespace

Worker::Worker(Launcher launcher, WorkerOptions options, GpuSharing* sharing)
    : launcher_(std::move(launcher)),
      options_(std::move(options)),
      sharing_(sharing),
      ready_(start()) {}

Response Worker::exchange(const protocol::Request& request, Nanos limit) {
  const auto start = std::chrono::file_clock::now();
  Response response = connection_->call(request, limit);
  // Looking for new libraries takes a tenth of a tiny case's time.
  if (const auto* const ready = std::get_if<protocol::Ready>(&response.reply);
      ready != nullptr && options_.hello.runs_users_code)
    libraries_ = Libraries{ready->pid};
  append(response.sources, libraries_.take_new());
  note(std::move(response.sources), start);
  return response;
}

void Worker::note(std::vector<Source> sources, std::filesystem::file_time_type since) {
  since -= std::chrono::milliseconds{10};  // Files get their times from a coarser clock.
  for (Source& source : sources) {
    if (source.kind != Source::Kind::package) {
      // A module that was copied among the packages has no version.
      if (!has_text(source.path, "-packages/") && is_covered_elsewhere(source.path)) continue;
      std::error_code absent;
      const auto written = std::filesystem::last_write_time(source.path, absent);
      if (source.kind != Source::Kind::data) {
        source.generated = source.generated || written >= since;
      } else if (!source.generated && written >= command_start &&
                 written <= std::chrono::file_clock::now()) {
        continue;  // An earlier worker wrote it, or a program that one of them ran.
      }
    }
    source.env = options_.environment;
    source.impl = impl_;
    sources_.push_back(std::move(source));
  }
}

template <typename Request>
Request::Reply Worker::ask(const Request& request) {
  protocol::Reply reply = exchange(request, start_limit).reply;
  if (auto* const answer = std::get_if<typename Request::Reply>(&reply)) return std::move(*answer);
  connection_.reset();
  const auto& failure = std::get<protocol::Failure>(reply);
  // The worker's own refusal says what is wrong, and would only be repeated.
  if (failure.outcome == Outcome::error) throw WorkerUnavailable(failure.evidence);
  throw StartFailed(failure.evidence);
}

protocol::Ready Worker::start() {
  if (sharing_ != nullptr && sharing_->one_at_a_time) sharing_->stop_idle();
  try {
    return launch();
  } catch (const WorkerUnavailable&) {
    if (sharing_ == nullptr || !sharing_->stop_idle()) throw;
  }
  protocol::Ready ready = launch();
  sharing_->one_at_a_time = true;
  return ready;
}

protocol::Ready Worker::launch() {
  constexpr int tries = 3;
  for (int attempt = 1;; ++attempt) {
    connection_ = launcher_();
    libraries_ = Libraries{};
    try {
      return greet();
    } catch (const StartFailed& failure) {
      if (attempt == tries)
        throw WorkerUnavailable("a worker failed to start {} times: {}", tries, failure.what());
    }
  }
}

protocol::Ready Worker::greet() {
  // It is decided once. If the GPU is lost later, no replacement may settle for the CPU.
  std::string& device = options_.hello.device;
  if (device != "cpu" && device != "meta" && generation_ == 1)
    device = choose_device(device, ask(protocol::Survey{}), options_.gpus);
  protocol::Ready ready = ask(options_.hello);
  ready.provenance.insert({{"device", device}, {"method", ready.method}});
  if (!device.starts_with("cuda")) ready.provenance.emplace("device_name", Host{}.cpu_model());
  if (device.starts_with("cuda") && !has_tf32(ready.provenance))
    ready.provenance = with_tf32(std::move(ready.provenance), false);
  state_ = ProcessState{ready.pid};
  const auto spare = device == "cpu" ? options_.spare_bytes : std::nullopt;
  if (const auto limit = choose_memory_limit(options_.memory_limit_bytes, spare, ready.held_bytes))
    ready.provenance["memory_limit_bytes"] =
        std::to_string(ask(protocol::LimitMemory{*limit}).bytes);
  return ready;
}

Switches Worker::in_force(Switches switches) const {
  return is_gpu() && !has_tf32(ready_.provenance) ? with_tf32(std::move(switches), false)
                                                  : switches;
}

Nanos Worker::shortest_sample() const {
  // Events resolve half a microsecond, and a sample's first launch adds several.
  if (is_gpu()) return std::chrono::milliseconds{1};
  // A thousand times what two readings of the clock cost.
  return std::chrono::microseconds{fact(ready_.provenance, "called_from") == "Python" ? 100 : 50};
}

void Worker::ensure_started() {
  if (connection_) return;
  if (const auto found = differences(ready_.provenance, start().provenance); !found.empty()) {
    throw MachineError("the build changed during the run ({}); restore it, or add --again",
                       join(found, "; "));
  }
}

Call Worker::bind(const Call& call, const std::string& dtype) {
  const std::string name = call.name.substr(0, call.name.find('.'));
  ensure_started();
  if (!overloads_.contains(name)) overloads_[name] = ask(protocol::ListOverloads{name});
  return bind_overload(call, overloads_.at(name), {options_.hello.device, dtype});
}

Response Worker::prepare(protocol::Prepare& request, Nanos limit) {
  request.label = label_for(request, options_.hello);
  const Value* const threads = find_value(request.point, "threads");
  try {
    if (threads != nullptr && *threads > Value{4096})
      throw InputError("threads must be at most 4096");
    if (request.call && !request.call->is_bound)
      request.call = bind(*request.call, text_of(request.point, "dtype", "float32"));
  } catch (const InputError& error) {
    const bool skips = request.call && request.call->is_recorded;
    return {protocol::Failure{skips ? Outcome::skipped : Outcome::error, error.what()}};
  }
  const std::string impl = text_of(request.point, "impl");
  if (options_.impl_errors.contains(impl))
    return {protocol::Failure{.evidence = options_.impl_errors.at(impl)}};
  // An import may have patched what another impl, or its reference, calls.
  if (!impl.empty() && !impl_.empty() && impl_ != impl) stop();
  // Importing an impl may compile it, which is no part of a case's timeout.
  if (options_.hello.impls.contains(impl)) {
    impl_ = impl;
    protocol::Reply loaded = call(protocol::LoadImpl{impl}, start_limit).reply;
    if (std::holds_alternative<protocol::Failure>(loaded)) return {std::move(loaded)};
  }
  return call(request, limit);
}

Response Worker::call(const protocol::Request& request, Nanos limit) {
  ensure_started();
  used_ = true;
  holds_case_ = !std::holds_alternative<protocol::Release>(request);
  Response response = exchange(request, limit);
  if (auto* const failure = std::get_if<protocol::Failure>(&response.reply)) {
    const bool reported = failure->outcome == Outcome::error || failure->outcome == Outcome::oom;
    if (reported) *failure = diagnose(std::move(*failure));
    if (failure->fatal) stop();
  } else if (!holds_case_ && !options_.hello.script &&  // A script's changes are its own.
             (std::get<protocol::Done>(response.reply).changed || state_.has_changed())) {
    stop();
  }
  return response;
}

void Worker::release(Nanos limit) {
  if (used_ && std::holds_alternative<protocol::Failure>(call(protocol::Release{}, limit).reply))
    stop();
}

void Worker::stop() {
  connection_.reset();
  impl_.clear();
  used_ = holds_case_ = false;
  ++generation_;
}

}  // namespace ksweep
