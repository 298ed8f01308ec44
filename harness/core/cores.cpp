#include "harness/core/cores.h"

#include <sched.h>

#include <algorithm>

#include "harness/core/descriptor.h"
#include "harness/core/errors.h"

namespace ksweep {
namespace {

bool confine(const Cores& cores) noexcept {
  cpu_set_t set{};
  for (const int core : cores) CPU_SET(core, &set);
  return ::sched_setaffinity(0, sizeof set, &set) == 0;
}

}  // namespace

Cores allowed_cores() {
  cpu_set_t set{};
  if (::sched_getaffinity(0, sizeof set, &set) != 0) return {0};
  Cores cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

int current_core() { return ::sched_getcpu(); }

std::vector<Cores> deal_cores(Cores cores, std::int64_t hands, std::int64_t wanted, int first) {
  std::ranges::rotate(cores, std::ranges::find(cores, first));
  const std::int64_t each = std::min(wanted, std::ssize(cores) / hands);
  std::vector<Cores> dealt;
  dealt.reserve(hands);
  for (std::int64_t hand = 0; hand < hands; ++hand)
    dealt.emplace_back(cores.begin() + (hand * each), cores.begin() + ((hand + 1) * each));
  return dealt;
}

Pin::Pin(const Cores& cores) {
  if (!confine(cores)) throw MachineError("cannot pin a worker to its cores: " + last_error());
}

Pin::~Pin() { confine(before_); }

}  // namespace ksweep
