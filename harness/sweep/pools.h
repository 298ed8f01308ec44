#pragma once

#include <memory>

#include "harness/loading/catalog.h"
#include "harness/sweep/pool.h"

namespace ksweep {

/// One for each GPU of `--device`, or for each of `--jobs` on the CPU, with its workers started.
/// It refuses or warns of whatever in them would mislead.
std::vector<std::unique_ptr<Pool>> open_pools(const Plan& plan, const std::vector<Call>& calls,
                                              std::int64_t jobs,
                                              const std::filesystem::path& directory,
                                              std::shared_ptr<ForkServer> started = {});

}  // namespace ksweep
