#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "profiling/symbol.h"

/// The parts of CUPTI's interface that the tracer uses. They are declared here so that building
/// needs no CUDA Toolkit. tests/unit/cupti_test.cpp holds them to NVIDIA's headers.
namespace ksweep::profiling::cupti {

/// That of CUDA 11.8. Later versions add members only at the ends of the records below.
inline constexpr std::uint32_t least_version = 18;

// NOLINTBEGIN(performance-enum-size): these are CUPTI's sizes.
enum class Result : int {
  success = 0,
  no_more_records = 12,
  insufficient_privileges = 35,
  another_subscriber = 39,
};

enum class Kind : std::uint32_t {
  copy = 1,
  fill = 2,
  driver_call = 4,
  runtime_call = 5,
  concurrent_kernel = 10,
  peer_copy = 22,
};

enum class Domain : std::uint32_t { driver = 1, runtime = 2 };
// NOLINTEND(performance-enum-size)

enum class Direction : std::uint8_t { to_device = 1, to_host = 2, on_device = 8 };

inline constexpr std::uint32_t flush_forced = 1;

/// A member of a record, by its distance in bytes from the record's start.
template <typename Type>
struct Member {
  std::size_t offset;
};

/// The members that every record of work on the GPU has.
struct Work {
  Member<std::uint64_t> start;
  Member<std::uint64_t> end;
  Member<std::uint32_t> stream;
  Member<std::uint32_t> correlation;
};

inline constexpr Member<Kind> kind{0};

inline constexpr Work kernel{{16}, {24}, {48}, {92}};
inline constexpr Member<std::uint16_t> registers{6};
inline constexpr Member<std::array<std::int32_t, 3>> grid{52};
inline constexpr Member<std::array<std::int32_t, 3>> block{64};
inline constexpr Member<std::int32_t> static_shared_bytes{76};
inline constexpr Member<std::int32_t> dynamic_shared_bytes{80};
inline constexpr Member<const char*> kernel_name{104};

inline constexpr Work copy_or_fill{{16}, {24}, {40}, {44}};
inline constexpr Work peer_copy{{16}, {24}, {40}, {60}};
inline constexpr Member<Direction> direction{4};
inline constexpr Member<std::uint64_t> bytes{8};

inline constexpr Member<std::uint32_t> function_id{4};
inline constexpr Member<std::uint32_t> call_correlation{32};
inline constexpr Member<std::uint32_t> return_value{36};

struct Functions {
  template <typename... Parameters>
  using Call = Symbol<Result(Parameters...)>;
  using Listener = void(void*, Domain, std::uint32_t, const void*);
  using Lender = void(std::uint8_t**, std::size_t*, std::size_t*);
  using Taker = void(void*, std::uint32_t, std::uint8_t*, std::size_t, std::size_t);

  void* library = nullptr;

  Call<std::uint32_t*> version{library, "cuptiGetVersion"};
  Call<Result, const char**> result_name{library, "cuptiGetResultString"};
  Call<Domain, std::uint32_t, const char**> function_name{library, "cuptiGetCallbackName"};
  Call<void**, Listener*, void*> subscribe{library, "cuptiSubscribe"};
  Call<void*> unsubscribe{library, "cuptiUnsubscribe"};
  Call<Lender*, Taker*> register_buffers{library, "cuptiActivityRegisterCallbacks"};
  Call<Kind> enable{library, "cuptiActivityEnable"};
  Call<Kind> disable{library, "cuptiActivityDisable"};
  Call<std::uint32_t> flush{library, "cuptiActivityFlushAll"};
  Call<void*, std::uint32_t, std::size_t*> count_dropped{library,
                                                         "cuptiActivityGetNumDroppedRecords"};
  Call<std::uint8_t*, std::size_t, const std::uint8_t**> next_record{library,
                                                                     "cuptiActivityGetNextRecord"};
};

/// Those of the CUPTI that `load_cupti` has found.
inline Functions& functions() {
  static Functions loaded;
  return loaded;
}

}  // namespace ksweep::profiling::cupti
