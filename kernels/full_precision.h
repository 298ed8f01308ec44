#pragma once

#include <ATen/Context.h>

namespace ksweep::kernels {

/// While it lives, neither TF32 nor autocast rounds a matrix product.
struct FullPrecision {
  at::NoTF32Guard no_tf32;
  c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
};

}  // namespace ksweep::kernels
