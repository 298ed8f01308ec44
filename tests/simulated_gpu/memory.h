#pragma once

#include <cstdint>

/// A device pointer lies in a range that the host faults on, as it would with a GPU. The bytes
/// that it stands for lie in the range after that one.
namespace ksweep::simulated {

inline constexpr std::uintptr_t device_range_start = std::uintptr_t{1} << 45U;
inline constexpr std::uintptr_t device_range_bytes = std::uintptr_t{1} << 40U;

inline bool is_on_device(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) - device_range_start < device_range_bytes;
}

template <typename T>
T* on_host(T* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  return reinterpret_cast<T*>(address + (is_on_device(pointer) ? device_range_bytes : 0));
}

}  // namespace ksweep::simulated
