#include "tests/simulated_gpu/clock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <ctime>

namespace ksweep::simulated::clock {
namespace {

constexpr Nanoseconds second = 1'000'000'000;

// Atomics and no lock, since a signal handler or a forked child may read the clock.
std::atomic<bool> adopted;
std::atomic<Nanoseconds> offset;
std::atomic<int> pauses;
std::atomic<Nanoseconds> paused_at;
std::atomic<Nanoseconds> unslept;
thread_local bool uses_gpu = false;

Nanoseconds count(const timespec& time) { return (time.tv_sec * second) + time.tv_nsec; }
timespec spell(Nanoseconds time) { return {time / second, time % second}; }

Nanoseconds real(clockid_t id) {
  timespec time{};
  ::syscall(SYS_clock_gettime, id, &time);
  return count(time);
}

/// The same distance ahead on the kernel's clock.
timespec real_deadline(clockid_t id, const timespec& deadline) {
  if (!adopted || id != CLOCK_MONOTONIC) return deadline;
  return spell(real(id) + std::max<Nanoseconds>(0, count(deadline) - now()));
}

template <auto function>
auto from_libc(const char* name) {
  static const auto found = reinterpret_cast<decltype(function)>(::dlsym(RTLD_NEXT, name));
  return found;
}

}  // namespace

Nanoseconds now() {
  return offset + (pauses > 0 ? paused_at.load() : real(CLOCK_PROCESS_CPUTIME_ID));
}

void adopt() {
  uses_gpu = true;
  if (adopted) return;
  offset += std::max<Nanoseconds>(0, real(CLOCK_MONOTONIC) - now());
  adopted = true;
}

void spend(Nanoseconds duration) { offset += duration; }

void wait_until(Nanoseconds time) {
  const Nanoseconds duration = std::max<Nanoseconds>(0, time - now());
  spend(duration);
  // The kernel's shortest sleep is far longer than most waits, so they are saved up.
  if (pauses > 0) return;
  unslept += duration;
  if (unslept < second / 1000) return;
  const Pause unseen;
  const timespec owed = spell(unslept.exchange(0));
  ::syscall(SYS_nanosleep, &owed, nullptr);
}

Pause::Pause() {
  if (pauses == 0) paused_at = real(CLOCK_PROCESS_CPUTIME_ID);
  ++pauses;
}

Pause::~Pause() {
  if (--pauses == 0) offset -= real(CLOCK_PROCESS_CPUTIME_ID) - paused_at;
}

extern "C" {

int clock_gettime(clockid_t id, timespec* time) noexcept {
  if (!adopted || id != CLOCK_MONOTONIC) return from_libc<::clock_gettime>(__func__)(id, time);
  *time = spell(now());
  return 0;
}

int clock_nanosleep(clockid_t id, int flags, const timespec* time, timespec* rest) {
  const timespec wanted = flags == TIMER_ABSTIME ? real_deadline(id, *time) : *time;
  const Nanoseconds before = real(CLOCK_MONOTONIC);
  const int error = from_libc<::clock_nanosleep>(__func__)(id, flags, &wanted, rest);
  if (uses_gpu) spend(real(CLOCK_MONOTONIC) - before);
  return error;
}

int nanosleep(const timespec* duration, timespec* rest) {
  const int error = clock_nanosleep(CLOCK_MONOTONIC, 0, duration, rest);
  if (error != 0) errno = error;
  return error == 0 ? 0 : -1;
}

int usleep(useconds_t microseconds) {
  const timespec duration = spell(Nanoseconds{microseconds} * 1000);
  return nanosleep(&duration, nullptr);
}

int sem_clockwait(sem_t* semaphore, clockid_t id, const timespec* deadline) {
  const timespec wanted = real_deadline(id, *deadline);
  return from_libc<::sem_clockwait>(__func__)(semaphore, id, &wanted);
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t id,
                           const timespec* deadline) {
  const timespec wanted = real_deadline(id, *deadline);
  return from_libc<::pthread_cond_clockwait>(__func__)(condition, mutex, id, &wanted);
}

// It does not name its clock, but the calendar's is decades ahead of the other.
int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                           const timespec* deadline) {
  const clockid_t id = deadline->tv_sec < 1'000'000'000 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
  return pthread_cond_clockwait(condition, mutex, id, deadline);
}
}

}  // namespace ksweep::simulated::clock
