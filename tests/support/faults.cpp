// A plugin whose cases misbehave on request.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/empty.h>
#include <ksweep/scenario.h>
#include <unistd.h>

#include <ATen/ops/from_blob.h>
#include <cfenv>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <thread>

namespace {

using ksweep::Tensors;

void hang() {
  while (true) ::pause();
}

void send_raw(std::string_view bytes) {
  if (::write(3, bytes.data(), bytes.size()) < 0) std::abort();
}

/// Leaves a grandchild in a session of its own.
void start_daemon() {
  if (::fork() != 0) return;
  ::setsid();
  if (::fork() != 0) ::_exit(0);
  hang();
}

/// Makes the file $GATE.reached, then waits for the test to make $GATE.
void wait_at_gate() {
  const std::string gate = std::getenv("GATE");
  if (std::filesystem::exists(gate)) return;
  start_daemon();
  std::ofstream{gate + ".reached"} << ::getpid();
  while (!std::filesystem::exists(gate)) ::usleep(1000);
}

/// What each mode does in the first call of its case.
const std::map<std::string, std::function<void()>>& mischief() {
  static const std::map<std::string, std::function<void()>> modes{
      {"pass", [] {}},
      {"segfault",
       [] {
         std::puts("last words");
         std::raise(SIGSEGV);
       }},
      {"hang", hang},
      {"choose_attention",
       [] {
         const at::Tensor query = at::empty({1, 1, 8, 8}, at::device(at::kCUDA));
         at::_fused_sdp_choice(query, query, query);
       }},
      {"device_oom",
       [] { at::empty({std::int64_t{1} << 42}, at::device(at::kCUDA).dtype(at::kByte)); }},
      {"illegal_access",
       [] {
         const at::Device gpu{at::kCUDA, 0};
         void* const nowhere = reinterpret_cast<void*>(512);  // NOLINT(performance-no-int-to-ptr)
         at::for_blob(nowhere, {1024})
             .options(at::device(gpu))
             .target_device(gpu)
             .make_tensor()
             .add_(1);
       }},
      {"throw", [] { throw std::runtime_error("=bad \xff\x1b[31m | bytes\nsecond line"); }},
      {"exit", [] { ::_exit(0); }},
      {"sigkill", [] { std::raise(SIGKILL); }},
      {"tensor_oom", [] { at::empty({std::int64_t{3} << 30}, at::kByte); }},
      {"huge_tensor", [] { at::empty({std::int64_t{1} << 42}, at::kByte); }},
      {"absurd_shape", [] { at::empty({std::int64_t{1} << 40, std::int64_t{1} << 40}); }},
      {"new_oom", [] { std::puts(std::string(std::size_t{3} << 30U, ' ').c_str()); }},
      {"abort_oom",
       [] {
         std::fputs("  what():  std::bad_alloc\n", stderr);
         std::abort();
       }},
      {"flood", [] { std::puts(std::string(std::size_t{8} << 20U, 'x').c_str()); }},
      {"stdin", [] { std::getchar(); }},
      {"fork", [] { ::fork(); }},
      {"daemon", start_daemon},
      {"garbage", [] { send_raw("\x01garbage\n"); }},
      {"half_message",
       [] {
         send_raw(R"({"type":)");
         ::_exit(0);
       }},
      {"wrong_reply", [] { send_raw("{\"type\":\"cap\",\"bytes\":0}\n"); }},
      {"gate", wait_at_gate},
      {"attention", [] { at::globalContext().setSDPUseFlash(false); }},
      {"autocast", [] { at::autocast::set_autocast_enabled(at::kCPU, true); }},
      {"denormal", [] { at::Context::setFlushDenormal(true); }},
      {"directory", [] { std::filesystem::current_path("/"); }},
      {"rounding", [] { std::fesetround(FE_UPWARD); }},
      {"unreadable_switch", [] { at::globalContext().setDisplayVmapFallbackWarnings(true); }},
      {"busy_thread",
       [] {
         std::thread{[] {
           while (true) std::this_thread::yield();
         }}.detach();
       }},
      {"wrong", [] {}},
      {"slow_reference", [] {}},
  };
  return modes;
}

/// How many of the things that the modes change are off their defaults.
double count_changes() {
  const volatile float least = std::numeric_limits<float>::min();
  const std::array changes{
      !at::globalContext().userEnabledFlashSDP(), at::autocast::is_autocast_enabled(at::kCPU),
      least / 2 == 0, std::filesystem::current_path() == "/", std::fegetround() != FE_TONEAREST};
  return static_cast<double>(std::ranges::count(changes, true));
}

ksweep::Workload prepare(const ksweep::Params& params, ksweep::Inputs& inputs) {
  const std::string& mode = params.text("mode");
  const std::string& figure = params.text("figure");
  return {
      .run =
          [act = mischief().at(mode), first = std::make_shared<bool>(true),
           factor = mode == "wrong" ? 2.001 : 2](const Tensors& in) {
            if (std::exchange(*first, false)) act();
            return in[0].mul(factor);
          },
      .inputs = {inputs.normal({params.size("n")})},
      .reference =
          [mode](const Tensors& in) {
            if (mode == "slow_reference") hang();
            return in[0].add(in[0]);
          },
      // The accuracy figure is how a test sees into the worker.
      .error = [figure](const Tensors& out) -> double {
        if (figure == "pid") return ::getpid();
        if (figure == "state") return count_changes();
        if (figure == "mkldnn") return at::globalContext().userEnabledMkldnn() ? 1 : 0;
        if (figure == "threads") return at::get_num_threads();
        return out[0].to(at::kDouble).sum().item<double>();
      },
  };
}

ksweep::Scenario faults() {
  std::vector<std::string> modes{"pass"};
  for (const auto& [name, act] : mischief()) modes.push_back(name);
  return {.name = "faults",
          .axes = {ksweep::choice_axis("mode", modes),
                   ksweep::size_axis("n", {4}),
                   ksweep::choice_axis("figure", {"sum", "pid", "threads", "mkldnn", "state"}),
                   ksweep::dtype_axis(),
                   {.name = "label", .defaults = {"plain"}}},
          .prepare = prepare};
}

ksweep::Scenario empty() {
  return {.name = "empty", .prepare = [](const ksweep::Params&, ksweep::Inputs&) {
            return ksweep::Workload{.run = [] {}};
          }};
}

}  // namespace

KSWEEP_SCENARIOS(faults(), empty())
