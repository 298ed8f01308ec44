#include "harness/sweep/run_cases.h"

#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/distributions.h"

namespace ksweep {

std::vector<Record> run_cases(const std::vector<Arm>& arms, const Settings& settings,
                              MethodLimit limit, const Monitor& monitor, std::uint64_t seed) {
  std::vector<Attempt> attempts =
      map_each(arms, [&](const Arm& arm) { return Attempt{arm, settings, monitor}; });
  Random random{seed};
  std::optional<MethodLimit> fallback;  // Set once the method turns out not to suit an arm.
  const auto in_turn = [&](const std::function<void(Attempt&)>& step) {
    for (const std::int64_t index : random.permutation(attempts.size())) {
      if (fallback) return;
      step(attempts[index]);
      fallback = attempts[index].fallback();
    }
  };

  in_turn([&](Attempt& attempt) {
    attempt.prepare();
    attempt.make_first_call();
    attempt.choose_method(limit);
    if (attempt.is_alive() && attempt.method() < limit.method)
      limit.lower_to(attempt.method(), "timed by the method that another arm needs");
    limit.per_call = limit.per_call || (attempt.is_alive() && attempt.is_per_call());
    limit.flushes = limit.flushes || (attempt.is_alive() && attempt.flushes_instead());
  });
  in_turn([&](Attempt& attempt) { attempt.limit_method(limit); });
  const auto shared_hold = [&] {
    return std::max(limit.hold, std::ranges::max(map_each(attempts, &Attempt::needed_hold)));
  };
  for (bool sampling = true; std::exchange(sampling, false);)
    in_turn([&](Attempt& attempt) { sampling = attempt.sample(shared_hold()) || sampling; });
  if (settings.checks) {
    in_turn(&Attempt::count_memory);
    in_turn([](Attempt& attempt) {
      attempt.check();
      attempt.release();  // The next arm's check may need the memory.
    });
  }

  std::vector<Record> records = map_each(attempts, &Attempt::finish);
  if (fallback) {
    limit.lower_to(fallback->method, fallback->reason);
    return run_cases(arms, settings, limit, monitor, seed);
  }
  if (std::ranges::none_of(attempts, [](const Attempt& one) { return one.retimed().has_value(); }))
    return records;

  std::vector<Arm> retimed = arms;
  for (std::size_t i = 0; i < arms.size(); ++i)
    retimed[i].job = attempts[i].retimed().value_or(arms[i].job);
  return run_cases(retimed, settings, limit, monitor, seed);
}

bool warm_up_case(Worker& worker, const Job& job, const Settings& settings) {
  Attempt attempt{{&worker, job}, settings};
  attempt.prepare();
  attempt.make_first_call();
  return attempt.finish().outcome == Outcome::ok && !worker.is_fresh();
}

void check_untimed(const Arm& arm, const Settings& settings) {
  Attempt attempt{arm, settings};
  attempt.prepare();
  attempt.make_first_call();
  attempt.check();
  attempt.release();
}

profiling::Trace profile_case(Worker& worker, Job job, Nanos limit, bool outside) {
  using namespace protocol;
  // One call has no turns to take.
  job.cold = std::exchange(job.request.rotation, Rotation::none) == Rotation::all || job.cold;
  Reply reply = worker.prepare(job.request, limit).reply;
  // The second call is the first whose allocations and kernels are those of every later one.
  for (const Request& request :
       std::initializer_list<Request>{Measure{}, Measure{}, Profile{job.cold, outside}}) {
    if (!std::holds_alternative<Failure>(reply)) reply = worker.call(request, limit).reply;
  }
  worker.release(limit);
  const auto* const failure = std::get_if<Failure>(&reply);
  if (failure == nullptr) return std::get<profiling::Trace>(std::move(reply));
  return {.status = profiling::Trace::Status::unavailable,
          .reason = to_text(failure->outcome) + ": " + first_line(failure->evidence, 200)};
}

}  // namespace ksweep
