#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "harness/cases/plan.h"
#include "harness/journal/results.h"
#include "harness/process/worker_process.h"

namespace ksweep::testing {

using namespace std::chrono_literals;

/// What a case does in a fake worker, in virtual time.
struct Behaviour {
  /// The length of a call that starts when the case's earlier calls have taken so long.
  std::function<Nanos(Nanos)> call = [](Nanos) { return 1ms; };
  Nanos first_call_extra{};
  Nanos reset{};  ///< Untimed, before each call.
  /// The memory that the process holds when the case's calls have taken so long.
  std::function<std::int64_t(Nanos)> held_bytes = [](Nanos) { return 0; };
  std::optional<Outcome> first_call_fails;
  std::optional<Outcome> check_fails;
  std::optional<Outcome> recheck_fails;
  std::optional<Outcome> release_fails;
  bool wrong = false;
  bool has_reference = true;
};

Behaviour takes(Nanos time);
Behaviour fails(Outcome outcome);

/// Runs real sweeps over workers that follow a script.
class FakeWorkers {
 public:
  /// The second argument counts the cases that the same worker prepared before.
  using Script = std::function<Behaviour(const Case&, int)>;

  explicit FakeWorkers(Script script) : script(std::move(script)) {}

  /// The new records, in the order of the sweep.
  std::vector<Record> sweep(const Plan& plan, const std::map<std::size_t, Record>& finished = {});

  /// Tunes every shape and refines, going on from any `results` of the same plan.
  void tune(const Plan& plan, std::optional<Nanos> time_each = {});

  Script script;
  /// Answers the Hello of the n-th worker, counting from 1.
  std::function<protocol::Reply(int)> greet = [](int) { return protocol::Ready{.method = "fake"}; };
  /// What the n-th worker's calls are multiplied by, at some time.
  std::function<double(int, Nanos)> slowness = [](int, Nanos) { return 1; };
  std::int64_t gpus = 0;
  Nanos now{};
  int started = 0;
  int resident = 0;  ///< The cases that are prepared.
  std::optional<Results> results;
  std::vector<Case> prepared;
  std::vector<protocol::Hello> greetings;
};

/// A sweep over the monotone axis n = 1..count.
Plan line_of(std::int64_t count, const Settings& settings = {});
/// A comparison of the impls `a` and `b` at so many sizes.
Plan two_arms(std::int64_t cases, std::int64_t replicates = 5);
bool is_b(const Case& point);
std::int64_t size_of(const Case& point, const char* axis = "n");
std::vector<Outcome> outcomes(const std::vector<Record>& records);

}  // namespace ksweep::testing
