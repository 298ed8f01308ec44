#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace ksweep {

static_assert(std::endian::native == std::endian::little, "ZIP and .pth are little-endian");

template <typename Number>
void append_bytes(std::string& bytes, Number number) {
  for (const char byte : std::bit_cast<std::array<char, sizeof(Number)>>(number)) bytes += byte;
}

/// Builds an uncompressed ZIP archive of under 4 GiB in memory.
class ZipWriter {
 public:
  /// The contents start at a multiple of 64 bytes, so that `torch.load(mmap=True)` can use them.
  void add(std::string_view name, std::string_view contents);
  [[nodiscard]] std::string finish() &&;

 private:
  std::string archive_;
  std::string directory_;
  std::uint16_t entries_ = 0;
};

}  // namespace ksweep
