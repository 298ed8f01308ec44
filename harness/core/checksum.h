#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ksweep {

/// The CRC-32 of ZIP and zlib.
std::uint32_t crc32(std::string_view bytes);

/// 64-bit FNV-1a. It tells builds apart and derives seeds; it is no defence against forgery.
std::uint64_t fingerprint(std::string_view bytes);
std::string fingerprint_text(std::string_view bytes);

}  // namespace ksweep
