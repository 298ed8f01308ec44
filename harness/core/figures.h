#pragma once

/// The figures of a case's timing. A line here makes a member of Measurement, a key of the journal,
/// a column of every export, and the rule by which replicates merge it. A journal that lacks a
/// figure gives it its default. Every time is per call.
///
///     FIGURE(type, member, default, rule, column)
///
/// journal/replicates.cpp has the rules. The unit ends a name: a member in `_ns` is exported in
/// `_ms`. A figure whose column is "" stays in the journal.
#define KSWEEP_FIGURES(FIGURE)                                                                \
  FIGURE(double, median_ns, not_a_number, middle, "time_ms")                                  \
  /* The samples taken, the calls in each, and the processes whose samples they are. */       \
  FIGURE(std::int64_t, count, 0, sum, "samples")                                              \
  FIGURE(std::int64_t, iterations, 0, first, "iterations")                                    \
  FIGURE(std::int64_t, replicates, 1, sum, "replicates")                                      \
  /* The interquartile range, which is unknown for one sample. */                             \
  FIGURE(double, spread_ns, not_a_number, wider_spread, "spread_ms")                          \
  FIGURE(double, min_ns, not_a_number, least, "min_ms")                                       \
  /* The median time that the calling thread spent. */                                        \
  FIGURE(double, host_ns, not_a_number, middle, "host_ms")                                    \
  FIGURE(double, first_call_ns, not_a_number, middle, "first_call_ms")                        \
  FIGURE(std::optional<std::int64_t>, peak_bytes, std::nullopt, first, "peak_bytes")          \
  /* Medians over the samples, from NVML. */                                                  \
  FIGURE(double, sm_clock_mhz, not_a_number, middle, "sm_clock_mhz")                          \
  FIGURE(double, memory_clock_mhz, not_a_number, first, "memory_clock_mhz")                   \
  /* On the same GPU. */                                                                      \
  FIGURE(std::int64_t, other_processes, 0, most, "other_processes")                           \
  /* The median was well determined and not drifting. */                                      \
  FIGURE(bool, steady, false, least, "steady")                                                \
  /* Steady, and watched for long enough to outlast a warm-up. */                             \
  FIGURE(bool, settled, false, least, "settled")                                              \
  /* As results spell it, such as "cuda_blocked_cold". */                                     \
  FIGURE(std::string, method, {}, same_or_mixed, "method")                                    \
  FIGURE(double, q1_ns, not_a_number, lower_quartile, "q1_ms")                                \
  FIGURE(double, q3_ns, not_a_number, upper_quartile, "q3_ms")                                \
  /* The worker often lost its core to something else. */                                     \
  FIGURE(bool, contended, false, most, "contended")                                           \
  /* sampling/stalls.h defines these three. */                                                \
  FIGURE(double, mean_ns, not_a_number, pooled, "mean_ms")                                    \
  FIGURE(std::int64_t, stalls, 0, sum, "stalls")                                              \
  FIGURE(double, stalled_ns, 0, pooled, "")                                                   \
  /* The median of the last quarter of the samples. */                                        \
  FIGURE(double, latest_ns, not_a_number, middle, "")                                         \
  FIGURE(Method, timed_by, Method::events, first, "")                                         \
  /* Each call was timed by itself, because of untimed work. */                               \
  FIGURE(bool, one_by_one, false, first, "")                                                  \
  /* The cache was flushed before each call, since some arm's inputs could not be rotated. */ \
  FIGURE(bool, flushed_instead, false, most, "")                                              \
  /* The work gave its GPU nothing to do. */                                                  \
  FIGURE(bool, host_only, false, most, "")
