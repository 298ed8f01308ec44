#include "harness/core/checksum.h"

#include <fmt/format.h>

#include <array>
#include <utility>

namespace ksweep {
namespace {

/// Table k gives the effect of a byte that k more follow, so that eight are taken at a time.
constexpr auto crc_tables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t rest = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1U) ^ ((rest & 1U) * 0xEDB88320U);
      table.at(byte) = rest;
    }
  }
  return tables;
}();

}  // namespace

std::uint32_t crc32(std::string_view bytes) {
  std::uint32_t rest = ~0U;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const std::uint64_t before = std::exchange(rest, 0);
    for (std::size_t i = 0; i < 8; ++i)
      rest ^=
          crc_tables[7 - i][((before >> (8 * i)) ^ static_cast<unsigned char>(bytes[i])) & 0xFFU];
  }
  for (const char byte : bytes)
    rest = (rest >> 8U) ^ crc_tables[0][(rest ^ static_cast<unsigned char>(byte)) & 0xFFU];
  return ~rest;
}

std::uint64_t fingerprint(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3U;
  return hash;
}

std::string fingerprint_text(std::string_view bytes) {
  return fmt::format("{:016x}", fingerprint(bytes));
}

}  // namespace ksweep
