#include "harness/worker/global_state.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <c10/core/AutogradState.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include <cfenv>
#include <limits>

namespace ksweep {

std::string global_state() {
  // The whole object, so that a switch which PyTorch adds is among them.
  std::string state{reinterpret_cast<const char*>(&at::globalContext()), sizeof(at::Context)};
  // NOLINTNEXTLINE(misc-const-correctness): PyTorch 2.7's raw_repr is not const.
  c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  const c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  const volatile float least = std::numeric_limits<float>::min();
  state += c10::str(
      keys.included_.raw_repr(), keys.excluded_.raw_repr(), autograd.get_inference_mode(),
      autograd.get_fw_grad_mode(), autograd.get_multithreading_enabled(),
      torch::autograd::AnomalyMode::is_enabled(), c10::get_default_dtype().name(),
      at::autocast::get_autocast_dtype(at::kCPU), at::autocast::get_autocast_dtype(at::kCUDA),
      at::autocast::is_autocast_cache_enabled(), least / 2 == 0, std::fegetround());
  return state;
}

}  // namespace ksweep
