#include "tests/support/host_block.h"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

// Null in a program without AddressSanitizer.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace {

bool is_sanitized() { return &__sanitizer_start_switch_fiber != nullptr; }

enum class State : std::uint8_t { running, at_barrier, at_shuffle, finished };

struct Context {
  std::unique_ptr<ucontext_t> full = std::make_unique<ucontext_t>();  ///< Large, and seldom read.
  std::array<void*, 5> jump{};  ///< The buffer of __builtin_setjmp.
  bool can_jump = false;
};

struct Thread {
  Context context;
  State state = State::running;
  int barriers = 0;
  double offered = 0;
  double received = 0;
  int distance = 0;
};

/// With a power of two, the tops of all stacks would compete for the same few lines of the cache.
constexpr std::size_t stack_bytes = (32 << 10) + 576;

struct Block {
  /// A finished thread stays, and runs the next block's kernel when it is resumed.
  std::vector<Thread> threads;
  std::vector<char> stacks;
  bool has_finished = false;  ///< Otherwise the last block left threads inside its kernel.
  ksweep::testing::Schedule schedule;
  const std::function<void()>* kernel = nullptr;
  Context scheduler;
  const void* scheduler_stack = nullptr;
  std::size_t scheduler_stack_bytes = 0;
};

[[gnu::always_inline]] inline Block& block() {
  static Block state;
  return state;
}

// GCC forbids __builtin_longjmp in the function that has the __builtin_setjmp.
[[gnu::noinline]] void resume(Context& context) {
  if (!context.can_jump) ::setcontext(context.full.get());
  __builtin_longjmp(context.jump.data(), 1);
}

// swapcontext saves the signal mask, and those system calls would be most of a kernel's time.
[[gnu::noinline]] void switch_quickly(Context& from, Context& to) {
  from.can_jump = true;
  if (__builtin_setjmp(from.jump.data()) == 0) resume(to);
}

// AddressSanitizer must be told of every change of stack. Its wrapper of swapcontext would clear
// the stack's redzones each time, so the two halves are called by themselves.
void switch_under_sanitizer(Context& from, Context& to, const void* stack, std::size_t bytes) {
  void* fake_stack = nullptr;
  volatile bool back = false;
  ::getcontext(from.full.get());
  if (!back) {
    back = true;
    __sanitizer_start_switch_fiber(&fake_stack, stack, bytes);
    ::setcontext(to.full.get());
  }
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void switch_to(Context& from, Context& to, const void* stack, std::size_t bytes) {
  if (is_sanitized()) {
    switch_under_sanitizer(from, to, stack, bytes);
  } else {
    switch_quickly(from, to);
  }
}

void wait(State state) {
  Thread& self = block().threads[threadIdx.x];
  self.state = state;
  switch_to(self.context, block().scheduler, block().scheduler_stack,
            block().scheduler_stack_bytes);
}

void begin_thread() {
  if (is_sanitized()) {
    __sanitizer_finish_switch_fiber(nullptr, &block().scheduler_stack,
                                    &block().scheduler_stack_bytes);
  }
  while (true) {
    (*block().kernel)();
    wait(State::finished);
  }
}

/// Makes at least so many threads ready to begin a kernel.
void prepare_threads(unsigned count) {
  Block& state = block();
  if (state.threads.size() < count || !state.has_finished) {
    state.threads = std::vector<Thread>(count);
    // Growing would copy the old stacks, and AddressSanitizer still guards their frames.
    if (state.stacks.size() < count * stack_bytes)
      state.stacks = std::vector<char>(count * stack_bytes);
    for (unsigned i = 0; i < count; ++i) {
      ucontext_t& context = *state.threads[i].context.full;
      ::getcontext(&context);
      context.uc_stack = {.ss_sp = &state.stacks[i * stack_bytes], .ss_size = stack_bytes};
      ::makecontext(&context, begin_thread, 0);
    }
  }
  for (Thread& thread : std::span{state.threads}.first(count)) thread.barriers = 0;
}

bool release(std::span<Thread> threads, State state) {
  if (!std::ranges::all_of(threads,
                           [state](const Thread& thread) { return thread.state == state; }))
    return false;
  for (std::size_t lane = 0; lane < threads.size(); ++lane) {
    if (state == State::at_shuffle)
      threads[lane].received = threads[lane ^ threads[lane].distance].offered;
    threads[lane].state = State::running;
  }
  return true;
}

/// A warp runs on as far as it can before the next one starts.
void run_warp(unsigned first) {
  do {
    for (unsigned turn = 0; turn < 32; ++turn) {
      threadIdx.x = first + (block().schedule.reverse ? 31 - turn : turn);
      Thread& thread = block().threads[threadIdx.x];
      const void* stack = &block().stacks[threadIdx.x * stack_bytes];
      if (thread.state == State::running)
        switch_to(block().scheduler, thread.context, stack, stack_bytes);
    }
  } while (release(std::span{block().threads}.subspan(first, 32), State::at_shuffle));
}

}  // namespace

void __syncthreads() {  // NOLINT(bugprone-reserved-identifier)
  if (block().threads[threadIdx.x].barriers++ != block().schedule.removed_barrier)
    wait(State::at_barrier);
}

double exchange_in_warp(double value, int distance) {
  Thread& self = block().threads[threadIdx.x];
  self.offered = value;
  self.distance = distance;
  wait(State::at_shuffle);
  return self.received;
}

void ksweep::testing::run_block(unsigned index, unsigned threads, const Schedule& schedule,
                                const std::function<void()>& kernel) {
  Block& state = block();
  prepare_threads(threads);
  const std::span own = std::span{state.threads}.first(threads);
  state.has_finished = false;
  state.schedule = schedule;
  state.kernel = &kernel;
  blockIdx.x = index;
  blockDim.x = threads;
  do {
    for (unsigned first = 0; first < threads; first += 32)
      run_warp(schedule.reverse ? threads - 32 - first : first);
  } while (release(own, State::at_barrier));
  state.has_finished = release(own, State::finished);
  if (!state.has_finished) throw std::logic_error("threads wait for one that never comes");
}
