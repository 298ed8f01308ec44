#include "profiling/nvtx/range.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <string_view>

namespace ksweep::profiling {
namespace {

nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t handle = nvtxDomainCreateA("ksweep");
  return handle;
}

}  // namespace

Range::Range(std::string name) {
  constexpr std::string_view reserved = "@,[]/*+\\";
  std::ranges::replace_if(
      name, [&](char letter) { return reserved.find(letter) != std::string_view::npos; }, '_');
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = sizeof attributes;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name.c_str();
  id_ = nvtxDomainRangeStartEx(domain(), &attributes);
}

Range::~Range() { nvtxDomainRangeEnd(domain(), id_); }

}  // namespace ksweep::profiling
