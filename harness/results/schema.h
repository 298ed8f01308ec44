#pragma once

#include "harness/core/json.h"
#include "harness/results/figures.h"

/// Headers and records as JSON. docs/results.md describes the members.
namespace ksweep {

Json encode_header(const Header& header);
Header decode_header(const Json& json);
Json encode_record(const Record& record);
Record decode_record(const Json& json);

/// The `meta` member of exported results.
Json encode_meta(const Results& results, const std::vector<Figure>& saved);

}  // namespace ksweep
