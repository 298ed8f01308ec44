#include "harness/sweep/attempt.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/cases/scenario_rules.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/work.h"
#include "harness/journal/results.h"
#include "harness/sampling/busy_time.h"

namespace ksweep {

Attempt::Attempt(const Arm& arm, const Settings& settings, Monitor monitor)
    : worker_(arm.worker),
      job_(arm.job),
      approach_(arm.approach),
      check_(arm.check),
      settings_(&settings),
      monitor_(std::move(monitor)),
      record_{.point = job_.point, .outcome = Outcome::ok, .timeout = settings.timeout} {
  job_.request.keeps_first_call = settings.checks && !job_.request.brief_check;
  job_.request.shelving = limits::shelving_for(worker_->ready(), worker_->spare_bytes());
  job_.request.shelving.from_the_start = job_.check_retry != CheckRetry::none;
}

template <typename Answer>
std::optional<Answer> Attempt::expect(const char* stage, Response response) {
  record_.wall += response.elapsed;
  if (auto* const answer = std::get_if<Answer>(&response.reply)) return std::move(*answer);
  fail(stage, std::get<protocol::Failure>(response.reply));
  return std::nullopt;
}

void Attempt::fail(const char* stage, const protocol::Failure& failure) {
  const bool skips =
      job_.skips_on_error && failure.outcome == Outcome::error && first_.elapsed_ns.empty();
  record_.outcome = skips ? Outcome::skipped : failure.outcome;
  record_.stage = record_.outcome == Outcome::skipped ? "" : stage;
  record_.evidence = failure.evidence;
  std::erase_if(record_.findings, is_evidence);
  if (failure.lacks_function)
    record_.findings.push_back(finding("no function", std::exchange(record_.evidence, {})));
}

void Attempt::add(const Code& code, std::string text) {
  record_.findings.push_back(finding(code, std::move(text)));
}

void Attempt::prepare() {
  if (!job_.skip_reason.empty())
    return fail("prepare", {.outcome = Outcome::skipped,
                            .evidence = job_.skip_reason,
                            .lacks_function = job_.lacks_function});
  if (const auto failure = approach_ ? approach_() : std::nullopt) {
    is_released_ = true;
    return fail(set_up_stage, *failure);
  }
  const auto prepared =
      expect<protocol::Prepared>("prepare", worker_->prepare(job_.request, time_left()));
  if (!prepared) return;
  const std::optional<double> flops = prepared->flops ? prepared->flops : job_.flops;
  const std::optional<double> bytes = prepared->bytes ? prepared->bytes : job_.bytes;
  for (const std::optional<double>& count : {flops, bytes}) {
    if (count && (*count < 0 || !std::isfinite(*count)))
      return fail("prepare", {.evidence = fmt::format(
                                  "flops and bytes must be numbers from 0 up, not {}", *count)});
  }
  prepared_ = *prepared;
  record_.inputs = prepared->inputs;
  record_.differentiated = prepared->differentiated;
  record_.flops = flops;
  record_.bytes = bytes;
  if (job_.request.call) describe_call(*job_.request.call);
  review_devices();
  if (job_.request.rotation == protocol::Rotation::all && !prepared_.why_not_rotated.empty()) {
    flush_instead(prepared_.why_not_rotated);
  } else if (!prepared_.why_not_rotated.empty()) {
    add("not rotated",
        "its inputs stay in the cache, unlike the model's, since " + prepared_.why_not_rotated);
  }
}

void Attempt::flush_instead(const std::string& reason) {
  flushes_instead_ = true;
  prepared_.rotates = false;
  choice_.sample.reset();
  add("not rotated", "the cache is flushed before each call, since " + reason);
}

void Attempt::review_devices() {
  const std::string own = fact(worker_->ready().provenance, "device");
  const auto gpus = filter(prepared_.devices, [](auto& one) { return one.starts_with("cuda"); });
  if (!gpus.empty() && !contains(gpus, own)) {
    fail("prepare",
         {.evidence = fmt::format(
              "its tensors are on {0}, and the run is on {1}; pass --device {0}", gpus[0], own)});
  } else if (gpus.empty() && !prepared_.devices.empty() && worker_->is_gpu()) {
    add("on the CPU");
  }
}

void Attempt::describe_call(const Call& call) {
  for (const std::string& text : call.assumptions) add("assumed", text);
  const Case& point = job_.request.point;

  if (const auto work =
          count_work(call, text_of(point, "dtype", "float32"), text_of(point, "pass", "fwd"))) {
    record_.flops = record_.flops.value_or(work->flops);
    record_.bytes = record_.bytes.value_or(work->bytes);
  }
}

void Attempt::make_first_call() {
  if (!is_alive()) return;
  first_ = expect<protocol::Timings>("first call", worker_->call(protocol::Measure{}, time_left()))
               .value_or(first_);
  set_up_ = record_.wall;
}

// Calls that leave work on other streams would overlap, and each would read less than its kernels.
bool Attempt::is_one_by_one() const {
  return prepared_.per_call || is_cold() || choice_.method == Method::synchronized ||
         several_streams_;
}

std::optional<Reading> Attempt::measure(protocol::Measure request) {
  const Nanos before = record_.wall;
  request.one_by_one = request.one_by_one || prepared_.per_call;
  request.rotated = prepared_.rotates;
  if (auto timings = expect<protocol::Timings>("sampling", worker_->call(request, time_left()))) {
    return Reading{request, *std::move(timings), record_.wall - before,
                   request.one_by_one ? static_cast<double>(request.iterations) : 1};
  }
  // The work has run without capture, so capture is the cause.
  if (request.method == Method::graph && record_.outcome != Outcome::timeout) {
    fallback_ = {Method::blocked,
                 "it cannot be captured (" + first_line(record_.evidence, 120) + ")"};
    worker_->stop();
  }
  return std::nullopt;
}

void Attempt::choose_method(MethodLimit limit) {
  if (!is_alive() || !worker_->is_gpu()) return;
  // Any better method would hide the host's work, which is all that there is.
  if (has_finding(record_.findings, "on the CPU") && limit.method > Method::events)
    limit.lower_to(Method::events, "");
  if (limit.method == Method::cupti) {
    start_cupti();
    return;
  }
  const auto found = probe(
      [this](const protocol::Measure& request) { return measure(request); },
      {.best = limit.method,
       .per_call = prepared_.per_call,
       .holds_every_stream = fact(worker_->ready().provenance, "holds_every_stream") != "false",
       .budget = settings_->budget,
       .time_left = time_left()});
  if (!found) return;
  choice_ = *found;
  if (choice_.why_no_better.empty()) choice_.why_no_better = limit.reason;
  limit_method(limit);
}

/// A process's first trace can take seconds, which are no part of a case's budget or its timeout.
void Attempt::start_cupti() {
  choice_.method = Method::cupti;
  const Nanos before = record_.wall;
  const auto timings = expect<protocol::Timings>(
      "sampling",
      worker_->call(protocol::Measure{.iterations = 0, .method = Method::cupti}, start_limit));
  record_.wall = before;
  if (timings && timings->trace->status == profiling::Trace::Status::unavailable) {
    throw MachineError("--method cupti cannot trace: " + timings->trace->reason +
                       ". Or choose another --method, with --again");
  }
}

void Attempt::limit_method(const MethodLimit& limit) {
  if (limit.flushes && job_.request.rotation == protocol::Rotation::all && !flushes_instead_ &&
      is_alive())
    flush_instead("another arm's inputs cannot be rotated");
  if (limit.per_call && !prepared_.per_call && is_alive()) {
    prepared_.per_call = true;
    choice_.sample.reset();
    if (!is_cold()) add("method", "timed call by call, to match another arm that needs it");
  }
  if (choice_.method <= limit.method) return;
  choice_.method = limit.method;
  choice_.why_no_better = limit.reason;
}

void Attempt::begin_sampling() {
  // The budget is soft and the timeout hard, so the one must not run a sound case into the other.
  sampler_.emplace(SamplingPolicy{
      .budget = std::min(settings_->budget, time_left() / 2),
      .samples = settings_->samples,
      .shortest_sample = worker_->shortest_sample(),
      .most_iterations = most_calls(choice_.method, choice_.host_ns),
      .takes_turns = !settings_->compare.empty(),
      .growth_allowance = std::min<Nanos>(std::chrono::seconds{1}, time_left() / 8)});
  // In a comparison it would be a round that the other arms had no part in.
  const std::optional<Reading>& tried = choice_.sample;
  if (tried && tried->request.method == choice_.method && !is_cold() &&
      (settings_->compare.empty() || choice_.out_of_time))
    sampler_->add(tried->request, tried->timings, tried->wall, monitor_.clocks());
}

bool Attempt::sample(Nanos least_hold) {
  if (!is_alive() || record_.timing) return false;
  if (!sampler_) begin_sampling();
  // Calibration is no round, or the arms' rounds would not line up.
  for (const std::size_t before = sampler_->rounds(); sampler_->rounds() == before;) {
    if (!request_samples(least_hold)) return false;
  }
  return true;
}

bool Attempt::request_samples(Nanos least_hold) {
  auto request = sampler_->next();
  if (!request) {
    end_sampling();
    return false;
  }
  const auto calls = static_cast<double>(request->iterations);
  request->method = choice_.method;
  request->cold = is_cold();
  request->one_by_one = is_one_by_one();
  if (is_gated(choice_.method)) {
    needed_hold_ = hold_for(choice_.host_ns * (is_one_by_one() ? 1 : calls));
    hold_ = std::max(needed_hold_, least_hold);
    request->hold = lengthened(hold_, early_starts_);
  }
  // An earlier call may have recorded a graph, with a workspace of its own.
  request->inventory =
      worker_->is_gpu() && choice_.method != Method::graph && sampler_->rounds() < 2;
  std::optional<Reading> reading = measure(*request);
  if (reading && accept(*reading)) {
    reading->count_as(choice_.method);
    if (request->inventory) choice_.peak_bytes = reading->timings.peak_bytes;
    choice_.host_ns = reading->host_ns_per_call();
    sampler_->add(*request, reading->timings, reading->wall, monitor_.clocks());
  }
  return is_alive();
}

bool Attempt::accept(Reading& reading) {
  if (choice_.method == Method::cupti) return accept_traced(reading);
  const auto fallback = worker_->is_gpu() ? fallback_for(reading, choice_.costs) : std::nullopt;
  if (!fallback) return true;
  if (reading.timings.started_early) {
    // Such samples hold some of the host's time. A longer hold cures a busy host, but not a wait.
    if (++early_starts_ > 5) fallback_ = {Method::events, "some of its calls wait for the GPU"};
  } else if (++rejections_ >= 3) {
    fallback_ = fallback;
  }
  return false;
}

bool Attempt::accept_traced(Reading& reading) {
  several_streams_ = several_streams_ || uses_several_streams(*reading.timings.trace);
  if (several_streams_ && !reading.request.one_by_one && reading.request.iterations > 1)
    return false;
  const std::string flaw = read_busy_times(reading.request, reading.timings);
  const bool idle = flaw.empty() && std::ranges::max(reading.timings.elapsed_ns) == 0;
  if (flaw.empty() && !idle) {
    rejections_ = 0;
    return true;
  }
  invalid_samples_ += idle ? 0 : reading.request.samples;
  if (++rejections_ < 3) return false;
  if (idle) {
    fail("sampling",
         {.outcome = Outcome::skipped,
          .evidence = "it gives the GPU nothing to do; time it by another --method, with --again"});
  } else {
    fail("sampling", {.evidence = "three traces in a row were incomplete (" + flaw +
                                  "); time it by another --method, with --again"});
  }
  return false;
}

void Attempt::end_sampling() {
  Measurement& timing = record_.timing.emplace(sampler_->result());
  timing.method = fmt::format(
      "{}{}{}", worker_->is_gpu() ? "cuda_" + to_text(choice_.method) : worker_->ready().method,
      prepared_.rotates ? "_rotated" : "",
      is_cold() ? "_cold" : (prepared_.per_call ? "_per_call" : ""));
  timing.timed_by = choice_.method;
  timing.hold = hold_;
  timing.one_by_one = prepared_.per_call && !is_cold();
  timing.flushed_instead = flushes_instead_;
  timing.host_only = choice_.host_only;
  // Behind a blocking kernel, or in a trace, the host's delays are no part of a time.
  timing.contended = timing.contended && choice_.method <= Method::events;
  // The first call did a rehearsal's work again, but for compiling it.
  timing.first_call_ns = std::max(first_.elapsed_ns.at(0), first_.host_ns.at(0)) +
                         std::max(0.0, prepared_.rehearsal_ns - timing.median_ns);
  timing.peak_bytes = choice_.peak_bytes ? choice_.peak_bytes : first_.peak_bytes;
  timing.other_processes = monitor_.other_processes();
  if (!choice_.why_no_better.empty()) add("method", choice_.why_no_better);
  remark_on_threads();
  remark_on_switches();
  if (record_.flops) record_.arithmetic = arithmetic();
  if (first_.gpus > 1) add("another GPU");
  if (invalid_samples_ > 0) {
    add("method",
        counted(invalid_samples_, "sample") + " lacked some of CUPTI's records, and did not count");
  }
}

void Attempt::remark_on_threads() {
  const Value* const given = find_value(job_.request.point, "threads");
  const std::int64_t threads = given == nullptr ? 1 : std::get<std::int64_t>(*given);
  if (prepared_.threads != 0 && prepared_.threads != threads) {
    add("mislabelled",
        fmt::format("the scenario sets PyTorch to {}", counted(prepared_.threads, "thread")));
  } else if (!worker_->is_gpu() && sampler_->used_more_threads_than(threads)) {
    add("busy threads", "it keeps more than " + counted(threads, "thread") + " busy");
  }
}

/// The run's heading and its axes name the switches, unless the case itself has changed them.
void Attempt::remark_on_switches() {
  const bool on_gpu = worker_->is_gpu();
  const std::string tf32 = text_of(job_.request.point, "tf32");
  const Switches& heading = worker_->ready().provenance;
  const Switches named = tf32.empty() ? heading : with_tf32(heading, on_gpu && tf32 == "true");
  const Switches own = worker_->in_force(first_.switches);
  const std::string text = describe_switches(own, on_gpu);
  if (text == describe_switches(named, on_gpu)) return;
  const bool belies_axis = !tf32.empty() && tf32_of(own) != tf32_of(named);
  add(belies_axis ? Code{"mislabelled"} : Code{"switches"},
      "it runs with " + (text.empty() ? "PyTorch's default settings" : text));
}

/// The dtype, or "tf32", in which its matrix products would be done.
std::string Attempt::arithmetic() const {
  const Case& point = job_.request.point;
  std::string dtype =
      text_of(point, "dtype", prepared_.dtype.empty() ? "float32" : prepared_.dtype);
  const std::array halves{"bfloat16", "float16"};
  if (std::string autocast = text_of(point, "autocast");
      contains(halves, autocast) && (dtype == "float32" || contains(halves, dtype)))
    return autocast;
  std::string rounding = rounding_of(worker_->in_force(first_.switches), matmul_precision);
  return dtype == "float32" && !rounding.empty() ? rounding : dtype;
}

/// It takes two more calls, so it is left out where they could run into the timeout.
void Attempt::count_memory() {
  if (!is_alive() || record_.timing->peak_bytes ||
      4 * record_.timing->median_ns > static_cast<double>(time_left().count()))
    return;
  // It may repeat a part of the preparation, which had the whole timeout. And a call of many small
  // operators is far slower while they are watched.
  const Nanos watched{std::llround(50 * record_.timing->median_ns)};
  Response response = worker_->call(protocol::CountMemory{},
                                    std::max(settings_->timeout, limits::least_time) + watched);
  const auto* const failure = std::get_if<protocol::Failure>(&response.reply);
  if (failure != nullptr && !failure->fatal) return;  // It may use a profiler of its own.
  if (const auto done = expect<protocol::Done>("sampling", std::move(response)))
    record_.timing->peak_bytes = done->peak_bytes;
}

void Attempt::check() {
  if (!is_alive()) return;
  const Exchange exchange = [this](const protocol::Request& request, Nanos limit) {
    Response response = worker_->call(request, limit);
    record_.wall += response.elapsed;
    return response;
  };
  const Measurement timing = record_.timing ? Measurement{.median_ns = record_.timing->median_ns,
                                                          .peak_bytes = record_.timing->peak_bytes}
                                            : Measurement{.median_ns = first_.elapsed_ns.at(0)};
  const limits::Cost cost{set_up_, timing.median_ns, timing.peak_bytes.value_or(0)};
  const CheckOptions options{
      .strict = settings_->strict,
      .limit = settings_->check_timeout.value_or(limits::time_for(cost, settings_->timeout)),
      .budget = settings_->budget,
      .call_ns = timing.median_ns,
      .switches = worker_->in_force(first_.switches),
      .slowdowns = limits::slowdowns_on(worker_->ready().provenance),
      .retry = job_.check_retry,
      // Only its operators can say whether a switch for convolutions alone bears on its peak.
      .finds_rounding = record_.arithmetic == "float32"};
  const auto result = check_ ? check_(job_.request, exchange, options)
                             : check_case(job_.request, prepared_.checks, exchange, options);
  if (const auto* const failure = std::get_if<protocol::Failure>(&result)) {
    fail("check", *failure);
    return;
  }
  const auto& verdict = std::get<Verdict>(result);
  if (verdict.retiming && verdict.passed) {
    retimed_ = job_;
    retimed_->request = verdict.retiming->request;
    retimed_->findings.push_back(finding("retimed", verdict.retiming->reason));
  }
  append(record_.findings, job_.findings);
  add_verdict(record_, verdict);
  if (options.finds_rounding && !verdict.rounding.empty()) record_.arithmetic = verdict.rounding;
  for (const auto& [name, value] : verdict.metrics) {
    if (!is_reserved_name(name) && find_value(job_.request.point, name) == nullptr) continue;
    fail("check",
         {.evidence = "metric " + name + " has the name of an axis or a result; rename it"});
    return;
  }
  record_.metrics = verdict.metrics;
}

void Attempt::release() {
  if (std::exchange(is_released_, true) || worker_->is_fresh() || !job_.skip_reason.empty()) return;
  const Response response =
      worker_->call(protocol::Release{}, std::max(settings_->timeout, limits::least_time));
  record_.wall += response.elapsed;
  if (const auto* const failure = std::get_if<protocol::Failure>(&response.reply)) {
    worker_->stop();
    // This is where a corrupted heap tends to show.
    if (record_.outcome == Outcome::ok && is_fault(failure->outcome)) fail("release", *failure);
  } else if (const auto peak = std::get<protocol::Done>(response.reply).peak_bytes;
             peak && record_.timing) {
    record_.timing->peak_bytes = peak;
  }
  // Or the next case would be taken to use that GPU too.
  if (first_.gpus > 1 && !approach_) worker_->stop();
}

Record Attempt::finish() {
  release();
  if (record_.timing) {
    if (std::optional<std::int64_t>& peak = record_.timing->peak_bytes)
      *peak -= std::min(*peak, first_.copied_bytes);
  }
  // The worker held many earlier calls' inputs.
  if (record_.timing && job_.request.renewal == protocol::Renewal::new_values)
    record_.timing->peak_bytes.reset();
  return std::move(record_);
}

}  // namespace ksweep
