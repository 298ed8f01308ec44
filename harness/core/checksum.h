#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ksweep {

/// 64-bit FNV-1a. It tells builds apart and derives seeds; it is no defence against forgery.
std::uint64_t fingerprint(std::string_view bytes);
std::string fingerprint_text(std::string_view bytes);
/// A seed from 0 up, whose numbers have nothing to do with those for another purpose.
std::int64_t derive_seed(std::int64_t seed, std::string_view purpose);

}  // namespace ksweep
