#pragma once

#include <memory>

#include "harness/cli/catalog.h"
#include "harness/supervisor/station.h"

namespace ksweep::cli {

/// One for each GPU of `--device`, or for each of `--jobs` on the CPU, with its workers started.
/// It refuses or warns of whatever in them would mislead.
std::vector<std::unique_ptr<Station>> open_stations(const Plan& plan,
                                                    const protocol::Target& target,
                                                    std::int64_t jobs,
                                                    const std::filesystem::path& directory,
                                                    const Interrupts& interrupts);

}  // namespace ksweep::cli
