#pragma once

#include "harness/core/json.h"
#include "harness/journal/script_log.h"

/// Headers and records as JSON. docs/reference/results.md describes the members.
namespace ksweep {

Json encode_header(const Header& header);
Header decode_header(const Json& json);
Json encode_record(const Record& record);
Record decode_record(Json json);
Json encode_note(const ScriptNote& note);
ScriptNote decode_note(const Json& json);

}  // namespace ksweep
