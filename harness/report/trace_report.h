#pragma once

#include <array>

#include "harness/core/record.h"
#include "harness/report/table.h"
#include "profiling/trace.h"

/// On the CPU, the outermost operators stand for kernels.
namespace ksweep {

inline constexpr std::array trace_figures{"trace_launches", "trace_kernel_ms", "trace_idle_ms",
                                          "trace_copies", "trace_copy_bytes"};
inline constexpr std::size_t top_kernel_count = 3;

/// "trace_top1" for rank 0. Its time has the suffix "_ms".
std::string top_kernel_figure(std::size_t rank);

/// A trace that is not complete gives a note and no figure, since every count would be too low.
void add_trace(Record& record, const profiling::Trace& trace);

/// A row for each kernel or copy, by name and launch, the longest first.
Table make_trace_table(const profiling::Trace& trace);

/// The Trace Event format, which Perfetto and chrome://tracing open.
std::string to_trace_events(const profiling::Trace& trace, const std::string& title);

}  // namespace ksweep
