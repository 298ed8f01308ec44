#include "profiling/cupti/records.h"

#include <cxxabi.h>

#include <algorithm>
#include <bit>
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

template <typename Type>
Type member_of(const std::uint8_t* record, cupti::Member<Type> member) {
  std::array<std::uint8_t, sizeof(Type)> bytes{};
  std::copy_n(record + member.offset, bytes.size(), bytes.begin());
  return std::bit_cast<Type>(bytes);
}

std::string copy_name(cupti::Direction direction) {
  if (direction == cupti::Direction::to_device) return "Memcpy HtoD";
  if (direction == cupti::Direction::to_host) return "Memcpy DtoH";
  return direction == cupti::Direction::on_device ? "Memcpy DtoD" : "Memcpy";
}

Trace::Event copy_event(const std::uint8_t* record, std::string name) {
  return {.name = std::move(name),
          .kind = Trace::Kind::copy,
          .bytes = static_cast<std::int64_t>(member_of(record, cupti::bytes))};
}

Trace::Event kernel_event(const std::uint8_t* record) {
  const auto grid = member_of(record, cupti::grid);
  const auto block = member_of(record, cupti::block);
  return {.name = demangle(member_of(record, cupti::kernel_name)),
          .launch = {.grid = {grid[0], grid[1], grid[2]},
                     .block = {block[0], block[1], block[2]},
                     .registers = member_of(record, cupti::registers),
                     .shared_bytes = std::int64_t{member_of(record, cupti::static_shared_bytes)} +
                                     member_of(record, cupti::dynamic_shared_bytes)}};
}

/// By the function's name, since each release of CUDA adds ways to launch: `<<<>>>` calls
/// __cudaLaunchKernel from CUDA 13 on, and a stream for each thread has twins that end in _ptsz.
bool is_launch(const std::uint8_t* call, cupti::Domain domain) {
  const char* name = nullptr;
  if (member_of(call, cupti::return_value) != 0 ||
      cupti::functions().function_name(domain, member_of(call, cupti::function_id), &name) !=
          cupti::Result::success)
    return false;
  const std::string_view function{name};
  return function.find("Kernel", function.find("Launch")) != std::string_view::npos;
}

}  // namespace

void RecordReader::add(const std::uint8_t* record, const cupti::Work& work, Trace::Event event) {
  const std::uint64_t start = member_of(record, work.start);
  const std::uint64_t end = member_of(record, work.end);
  if (start == 0 || end < start) {
    damaged_ = true;
    return;
  }
  event.start_ns = static_cast<std::int64_t>(start);
  event.duration_ns = static_cast<std::int64_t>(end - start);
  event.lane = member_of(record, work.stream);
  trace_.events.push_back(std::move(event));
  executed_.insert(member_of(record, work.correlation));
}

void RecordReader::read(std::span<std::uint8_t> buffer) {
  using enum cupti::Kind;
  if (buffer.empty()) return;
  const std::uint8_t* record = nullptr;
  cupti::Result result{};
  while ((result = cupti::functions().next_record(buffer.data(), buffer.size(), &record)) ==
         cupti::Result::success) {
    const cupti::Kind kind = member_of(record, cupti::kind);
    if (kind == concurrent_kernel) {
      add(record, cupti::kernel, kernel_event(record));
    } else if (kind == copy) {
      add(record, cupti::copy_or_fill,
          copy_event(record, copy_name(member_of(record, cupti::direction))));
    } else if (kind == peer_copy) {
      add(record, cupti::peer_copy, copy_event(record, "Memcpy PtoP"));
    } else if (kind == fill) {
      add(record, cupti::copy_or_fill, copy_event(record, "Memset"));
    } else if (kind == runtime_call || kind == driver_call) {
      saw_a_call_ = true;
      if (is_launch(record, kind == driver_call ? cupti::Domain::driver : cupti::Domain::runtime))
        launches_.insert(member_of(record, cupti::call_correlation));
    }
  }
  damaged_ = damaged_ || result != cupti::Result::no_more_records;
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
