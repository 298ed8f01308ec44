#pragma once

#include <cstdint>

/// In a tuned run, a record's `replicate` says in which stage it was made.
namespace ksweep::stage {

/// Those below this are the rounds of the race, in which nothing is checked.
inline constexpr std::int64_t check = 9;
/// The first replicate of the confirmation. The others follow it.
inline constexpr std::int64_t confirmation = 10;

}  // namespace ksweep::stage
