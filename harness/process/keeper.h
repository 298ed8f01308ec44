#pragma once

/// ksweep-keeper PROGRAM [ARGUMENT...] runs a worker and outlives everything that it starts.
namespace ksweep {

/// A socket whose other end only the supervisor holds. When that end is shut, on purpose or by the
/// supervisor's death, the keeper kills the worker. Once no descendant is left, it writes the
/// worker's wait status there, as an int, and exits.
inline constexpr int control_descriptor = 4;

}  // namespace ksweep
