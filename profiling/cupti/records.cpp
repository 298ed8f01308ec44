#include "profiling/cupti/records.h"

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace ksweep::profiling {
namespace {

std::string demangle(const char* symbol) {
  if (symbol == nullptr) return "unnamed";
  // A plain name such as "f" would be read as a type.
  if (!std::string_view{symbol}.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> name{
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), &std::free};
  return name ? name.get() : symbol;
}

std::string copy_name(std::uint8_t kind) {
  if (kind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD) return "Memcpy HtoD";
  if (kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH) return "Memcpy DtoH";
  return kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOD ? "Memcpy DtoD" : "Memcpy";
}

/// By the function's name, since each release of CUDA adds ways to launch: `<<<>>>` calls
/// __cudaLaunchKernel from CUDA 13 on, and a stream for each thread has twins that end in _ptsz.
bool is_launch(const CUpti_ActivityAPI& call) {
  const CUpti_CallbackDomain domain = call.kind == CUPTI_ACTIVITY_KIND_DRIVER
                                          ? CUPTI_CB_DOMAIN_DRIVER_API
                                          : CUPTI_CB_DOMAIN_RUNTIME_API;
  const char* name = nullptr;
  if (call.returnValue != 0 || cuptiGetCallbackName(domain, call.cbid, &name) != CUPTI_SUCCESS)
    return false;
  const std::string_view function{name};
  return function.find("Kernel", function.find("Launch")) != std::string_view::npos;
}

}  // namespace

template <typename Activity>
void RecordReader::add(const Activity& activity, Trace::Event event) {
  if (activity.start == 0 || activity.end < activity.start) {
    damaged_ = true;
    return;
  }
  event.start_ns = static_cast<std::int64_t>(activity.start);
  event.duration_ns = static_cast<std::int64_t>(activity.end - activity.start);
  event.lane = activity.streamId;
  trace_.events.push_back(std::move(event));
  executed_.insert(activity.correlationId);
}

// Newer versions of these records only add members, so the older ones serve CUDA 12 and 13.
void RecordReader::read(std::span<std::uint8_t> buffer) {
  if (buffer.empty()) return;
  CUpti_Activity* record = nullptr;
  CUptiResult result = CUPTI_SUCCESS;
  while ((result = cuptiActivityGetNextRecord(buffer.data(), buffer.size(), &record)) ==
         CUPTI_SUCCESS) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);
      add(kernel, {.name = demangle(kernel.name),
                   .launch = {.grid = {kernel.gridX, kernel.gridY, kernel.gridZ},
                              .block = {kernel.blockX, kernel.blockY, kernel.blockZ},
                              .registers = kernel.registersPerThread,
                              .shared_bytes = std::int64_t{kernel.staticSharedMemory} +
                                              kernel.dynamicSharedMemory}});
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      const auto& copy = *reinterpret_cast<const CUpti_ActivityMemcpy5*>(record);
      add(copy, {.name = copy_name(copy.copyKind),
                 .kind = Trace::Kind::copy,
                 .bytes = static_cast<std::int64_t>(copy.bytes)});
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
      const auto& copy = *reinterpret_cast<const CUpti_ActivityMemcpyPtoP4*>(record);
      add(copy, {.name = "Memcpy PtoP",
                 .kind = Trace::Kind::copy,
                 .bytes = static_cast<std::int64_t>(copy.bytes)});
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      const auto& fill = *reinterpret_cast<const CUpti_ActivityMemset4*>(record);
      add(fill, {.name = "Memset",
                 .kind = Trace::Kind::copy,
                 .bytes = static_cast<std::int64_t>(fill.bytes)});
    } else if (record->kind == CUPTI_ACTIVITY_KIND_RUNTIME ||
               record->kind == CUPTI_ACTIVITY_KIND_DRIVER) {
      const auto& call = *reinterpret_cast<const CUpti_ActivityAPI*>(record);
      saw_a_call_ = true;
      if (is_launch(call)) launches_.insert(call.correlationId);
    }
  }
  damaged_ = damaged_ || result != CUPTI_ERROR_MAX_LIMIT_REACHED;
}

Trace RecordReader::finish(std::size_t dropped) && {
  const auto found = static_cast<std::size_t>(std::ranges::count_if(
      launches_, [this](std::uint32_t id) { return executed_.contains(id); }));
  if (dropped > 0) {
    trace_.reason = "CUPTI dropped " + std::to_string(dropped) + " of its records";
  } else if (found < launches_.size()) {
    trace_.reason =
        std::to_string(found) + " records for " + std::to_string(launches_.size()) + " launches";
  } else if (damaged_) {
    trace_.reason = "a record is unreadable or has no times";
  } else if (!saw_a_call_) {
    // The work ends by waiting for the device, so there is always one.
    return {.status = Trace::Status::unavailable, .reason = "CUPTI delivered no records"};
  }
  if (!trace_.reason.empty()) trace_.status = Trace::Status::incomplete;
  return std::move(trace_);
}

}  // namespace ksweep::profiling
