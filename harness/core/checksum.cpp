#include "harness/core/checksum.h"

#include <fmt/format.h>

#include <array>

namespace ksweep {
namespace {

constexpr auto crc_table = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t rest = byte;
    for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1U) ^ ((rest & 1U) * 0xEDB88320U);
    table.at(byte) = rest;
  }
  return table;
}();

}  // namespace

std::uint32_t crc32(std::string_view bytes) {
  std::uint32_t rest = ~0U;
  for (const char byte : bytes) {
    rest = (rest >> 8U) ^ crc_table.at((rest ^ static_cast<unsigned char>(byte)) & 0xFFU);
  }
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
