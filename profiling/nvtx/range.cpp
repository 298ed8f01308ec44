#include "profiling/nvtx/range.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <string>

namespace ksweep::profiling {
namespace {

nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t handle = nvtxDomainCreateA("ksweep");
  return handle;
}

}  // namespace

Range::Range(std::string_view name) {
  std::string label{name};
  constexpr std::string_view reserved = "@,[]/*+\\\n";
  std::ranges::replace_if(
      label, [&](char letter) { return reserved.find(letter) != std::string_view::npos; }, '_');
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = sizeof attributes;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = label.c_str();
  id_ = nvtxDomainRangeStartEx(domain(), &attributes);
}

void Range::end() noexcept { nvtxDomainRangeEnd(domain(), id_); }

}  // namespace ksweep::profiling
