#include "harness/core/checksum.h"

#include <fmt/format.h>

namespace ksweep {

std::uint64_t fingerprint(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3U;
  return hash;
}

std::int64_t derive_seed(std::int64_t seed, std::string_view purpose) {
  return static_cast<std::int64_t>(fingerprint(fmt::format("{} {}", seed, purpose)) >> 1U);
}

std::string fingerprint_text(std::string_view bytes) {
  return fmt::format("{:016x}", fingerprint(bytes));
}

}  // namespace ksweep
