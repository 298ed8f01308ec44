// An NVTX injection library, loaded as Nsight's would be. It appends ranges to $NVTX_LOG.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

/// Starts a line with the time in nanoseconds.
std::ostream& log_file() {
  static std::ofstream file{std::getenv("NVTX_LOG"), std::ios::app};
  return file << std::chrono::steady_clock::now().time_since_epoch().count() << ' ';
}

nvtxDomainHandle_t create_domain(const char* name) {
  return reinterpret_cast<nvtxDomainHandle_t>(new std::string{name});
}

nvtxRangeId_t start_range(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* attributes) {
  static nvtxRangeId_t last = 0;
  log_file() << "start " << ++last << ' '
             << (domain == nullptr ? "" : *reinterpret_cast<std::string*>(domain)) << '@'
             << attributes->message.ascii << '\n';
  return last;
}

void end_range(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) {
  log_file() << "end " << id << '\n' << std::flush;
}

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* const callbacks =
      static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(start_range);
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end_range);
  // torch.cuda.nvtx makes the plain calls, which have no domain.
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE_RangeStartA] = reinterpret_cast<NvtxFunctionPointer>(+[](const char* name) {
    nvtxEventAttributes_t attributes{};
    attributes.message.ascii = name;
    return start_range(nullptr, &attributes);
  });
  *table[NVTX_CBID_CORE_RangeEnd] =
      reinterpret_cast<NvtxFunctionPointer>(+[](nvtxRangeId_t id) { end_range(nullptr, id); });
  return 1;
}
