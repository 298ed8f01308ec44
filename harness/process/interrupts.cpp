#include "harness/process/interrupts.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "harness/core/errors.h"

namespace ksweep {

Interrupts::Interrupts() {
  sigset_t set{};
  sigemptyset(&set);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGTERM);
  // A blocked signal arrives even if it is ignored, which would defeat nohup.
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&set, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  signals_ = Descriptor{::signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)};
  if (!signals_) throw MachineError("cannot watch for signals: " + last_error());
}

void Interrupts::check() const {
  signalfd_siginfo info{};
  if (received_ == 0 && ::read(signals_.get(), &info, sizeof info) == sizeof info)
    received_ = static_cast<int>(info.ssi_signo);
  if (received_ != 0) throw Interrupted(received_);
}

}  // namespace ksweep
