#include "tests/support/fake_workers.h"

#include "harness/sweep/tuner.h"

namespace ksweep::testing {
namespace {

protocol::Failure failure(Outcome outcome) {
  const bool fatal = outcome == Outcome::crash || outcome == Outcome::timeout;
  return {.outcome = outcome, .evidence = "scripted " + to_text(outcome), .fatal = fatal};
}

class FakeWorker final : public Connection {
 public:
  explicit FakeWorker(FakeWorkers& all) : all_(&all) {}
  ~FakeWorker() override { let_go(); }

  Response call(const protocol::Request& request, Nanos limit) override {
    elapsed_ = 20us;
    protocol::Reply reply =
        std::visit([this](const auto& held) { return this->serve(held); }, request);
    all_->now += elapsed_;
    if (elapsed_ > limit) return {.reply = failure(Outcome::timeout), .elapsed = limit};
    return {.reply = std::move(reply), .elapsed = elapsed_};
  }

 private:
  protocol::Reply serve(const protocol::Hello& hello) {
    all_->greetings.push_back(hello);
    number_ = all_->started + 1;
    return all_->greet(++all_->started);
  }
  [[nodiscard]] protocol::Reply serve(const protocol::Survey& /*request*/) const {
    return protocol::Gpus{all_->gpus};
  }

  protocol::Reply serve(const protocol::Prepare& request) {
    all_->prepared.push_back(request.point);
    ++all_->resident;
    holding_ = true;
    behaviour_ = all_->script(request.point, cases_++);
    busy_ = {};
    return protocol::Prepared{.per_call = behaviour_.reset > Nanos{},
                              .checks = {.reference = behaviour_.has_reference}};
  }

  protocol::Reply serve(const protocol::Measure& request) {
    if (behaviour_.first_call_fails) return failure(*behaviour_.first_call_fails);
    const std::int64_t held_bytes = behaviour_.held_bytes(busy_);
    run(request.warmup * request.iterations);
    protocol::Timings timings;
    for (std::int64_t i = 0; i < request.samples; ++i) {
      timings.untimed_ns += static_cast<double>((request.iterations * behaviour_.reset).count());
      constexpr Nanos clock_cost = 30ns;
      timings.elapsed_ns.push_back(
          static_cast<double>((run(request.iterations) + clock_cost).count()));
    }
    timings.host_ns = timings.elapsed_ns;
    timings.grown_bytes = behaviour_.held_bytes(busy_) - held_bytes;
    return timings;
  }

  static protocol::Reply answer(const std::optional<Outcome>& fails) {
    if (fails) return failure(*fails);
    return protocol::Answer{.parts = {{.dtype = "float32", .name = "output 0"}}};
  }

  [[nodiscard]] protocol::Reply serve(const protocol::Run& /*request*/) const {
    return answer(behaviour_.check_fails);
  }

  [[nodiscard]] protocol::Reply serve(const protocol::RunReference& request) const {
    return answer(request.source == protocol::RunReference::Source::anew ? behaviour_.recheck_fails
                                                                         : std::nullopt);
  }

  [[nodiscard]] protocol::Reply serve(const protocol::Compare& request) const {
    const double worst = behaviour_.wrong && request.actual.starts_with("ours") ? 9 : 0;
    return protocol::Deviations{{{.worst = worst, .any_finite = true}}};
  }

  static protocol::Reply serve(const protocol::TakeFirst& /*request*/) {
    return failure(Outcome::skipped);
  }

  void let_go() { all_->resident -= std::exchange(holding_, false) ? 1 : 0; }

  protocol::Reply serve(const protocol::Release& /*request*/) {
    let_go();
    if (behaviour_.release_fails) return failure(*behaviour_.release_fails);
    return protocol::Done{};
  }

  template <typename Other>
  [[nodiscard]] protocol::Reply serve(const Other& /*request*/) const {
    return typename Other::Reply{};
  }

  Nanos run(std::int64_t calls) {
    if (calls == 0) return {};
    const double slowness = all_->slowness(number_, all_->now + elapsed_);
    const auto time = std::chrono::round<Nanos>(calls * behaviour_.call(busy_) * slowness);
    busy_ += time;
    const Nanos total = time + std::exchange(behaviour_.first_call_extra, {});
    elapsed_ += total + (calls * behaviour_.reset);
    return total;
  }

  FakeWorkers* all_;
  Behaviour behaviour_;
  int number_ = 0;
  bool holding_ = false;
  int cases_ = 0;
  Nanos busy_{};
  Nanos elapsed_{};
};

PoolOptions options_for(const Plan& plan, FakeWorkers& all) {
  PoolOptions options{.worker = {.hello = {.device = plan.settings.device}}};
  for (const std::string& name : plan.definition.environment_names()) {
    options.launchers.emplace_back(name, [&all] { return std::make_unique<FakeWorker>(all); });
  }
  return options;
}

}  // namespace

Behaviour takes(Nanos time) {
  return {.call = [time](Nanos) { return time; }};
}

Behaviour fails(Outcome outcome) { return {.first_call_fails = outcome}; }

std::vector<Record> FakeWorkers::sweep(const Plan& plan,
                                       const std::map<std::size_t, Record>& finished) {
  Pool pool{options_for(plan, *this)};
  std::vector<Record> records;
  results.emplace(Results{.header = {.plan = plan}, .records = finished});
  run_sweep(*results, make_cells(plan), {&pool},
            {[&](const Record& record, bool) { records.push_back(record); }});
  results->merge();
  return records;
}

void FakeWorkers::tune(const Plan& plan, std::optional<Nanos> time_each) {
  Pool pool{options_for(plan, *this)};
  Results& own = results ? *results : results.emplace(Results{.header = {.plan = plan}});
  TuningTask task;
  std::set<Case> lines;
  const tuning::Space space{plan};
  for (const tuning::Shape& shape : space.shapes()) {
    task.shapes.push_back(shape.index);
    lines.insert(line_through(plan, shape.index));
  }
  while (true) {
    task.time_each = time_each;
    task.now = [this] { return now; };
    run_tuning(own, task, {&pool}, {[](const Record&, bool) {}});
    auto next = next_refinement(own, lines);
    if (!next) return;
    own = own.grown_by(next->first).restricted_to({.plan = next->first});
    task = next->second;
  }
}

Plan line_of(std::int64_t count, const Settings& settings) {
  Dimension axis{.name = "n", .monotone = true};
  for (std::int64_t n = 1; n <= count; ++n) axis.values.emplace_back(n);
  return {.scenario = "fake", .grid = Grid{{axis}}, .settings = settings};
}

Plan two_arms(std::int64_t cases, std::int64_t replicates) {
  Plan plan = line_of(cases, {.budget = 50ms, .compare = "impl", .replicates = replicates});
  plan.grid = Grid{{plan.grid.dimensions()[0], {"impl", {"a", "b"}}}};
  return plan;
}

bool is_b(const Case& point) { return *find_value(point, "impl") == Value{"b"}; }

std::int64_t size_of(const Case& point, const char* axis) {
  return std::get<std::int64_t>(*find_value(point, axis));
}

std::vector<Outcome> outcomes(const std::vector<Record>& records) {
  std::vector<Outcome> found;
  found.reserve(records.size());
  for (const Record& record : records) found.push_back(record.outcome);
  return found;
}

}  // namespace ksweep::testing
