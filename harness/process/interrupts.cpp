#include "harness/process/interrupts.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "harness/core/descriptor.h"
#include "harness/core/errors.h"

namespace ksweep {

namespace {

Descriptor defer_signals() {
  sigset_t set{};
  sigemptyset(&set);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGTERM);
  // A blocked signal arrives even if it is ignored, which would defeat nohup.
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&set, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  Descriptor signals{::signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)};
  if (!signals) throw MachineError("cannot watch for signals: " + last_error());
  return signals;
}

}  // namespace

int interrupt_descriptor() {
  static const Descriptor signals = defer_signals();
  return signals.get();
}

void check_interrupts() {
  static std::atomic<int> received = 0;
  signalfd_siginfo info{};
  if (received == 0 && ::read(interrupt_descriptor(), &info, sizeof info) == sizeof info)
    received = static_cast<int>(info.ssi_signo);
  if (received != 0) throw Interrupted(received);
}

}  // namespace ksweep
