#pragma once

#include <cstdint>

/// The time that the host and the GPU share. It is the process's CPU time, so that a busy machine
/// changes no decision, plus its waits, less the arithmetic that the CPU does for the GPU. Once a
/// process has a context, its CLOCK_MONOTONIC shows this time too.
namespace ksweep::simulated::clock {

using Nanoseconds = std::int64_t;

Nanoseconds now();
/// Takes over CLOCK_MONOTONIC, and from now on counts the sleeps of this thread.
void adopt();
/// Charges the host for work that takes it no time here.
void spend(Nanoseconds duration);
/// Really sleeps too, so that the supervisor's budgets and timeouts mean what they say.
void wait_until(Nanoseconds time);

/// While one lives, only `spend` and `wait_until` move the clock, and neither sleeps.
class Pause {
 public:
  Pause();
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();
};

}  // namespace ksweep::simulated::clock
