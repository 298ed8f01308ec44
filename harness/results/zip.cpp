#include "harness/results/zip.h"

#include <limits>

#include "harness/core/checksum.h"
#include "harness/core/errors.h"

namespace ksweep {
namespace {

void put16(std::string& bytes, std::size_t number) {
  append_bytes(bytes, static_cast<std::uint16_t>(number));
}

void put32(std::string& bytes, std::size_t number) {
  if (number >= std::numeric_limits<std::uint32_t>::max()) {
    throw InputError("the results pass the 4 GiB limit of a .pth file; export them as .csv");
  }
  append_bytes(bytes, static_cast<std::uint32_t>(number));
}

/// The fields that an entry's local header and its line in the directory share.
std::string entry_fields(std::string_view name, std::string_view contents) {
  std::string bytes;
  put16(bytes, 20);    // Readable by version 2.0.
  put16(bytes, 0);     // Flags.
  put16(bytes, 0);     // Stored, not compressed.
  put16(bytes, 0);     // Midnight,
  put16(bytes, 0x21);  // 1 January 1980: equal results give equal files.
  append_bytes(bytes, crc32(contents));
  put32(bytes, contents.size());
  put32(bytes, contents.size());
  put16(bytes, name.size());
  return bytes;
}

}  // namespace

void ZipWriter::add(std::string_view name, std::string_view contents) {
  const std::string fields = entry_fields(name, contents);
  directory_ += "PK\x01\x02";
  put16(directory_, 20);
  directory_ += fields;
  directory_.append(12, '\0');  // No extra field, comment, disk number or attributes.
  put32(directory_, archive_.size());
  directory_ += name;
  ++entries_;

  archive_ += "PK\x03\x04" + fields;
  // An extra field of padding: its length, the name, then its own tag and length.
  const std::size_t padding = (64 - ((archive_.size() + 2 + name.size() + 4) % 64)) % 64;
  put16(archive_, padding + 4);
  archive_ += name;
  archive_ += "FB";
  put16(archive_, padding);
  archive_.append(padding, '\0');
  archive_ += contents;
}

std::string ZipWriter::finish() && {
  const std::size_t start = archive_.size();
  archive_ += directory_ + "PK\x05\x06";
  put32(archive_, 0);  // Disk numbers.
  put16(archive_, entries_);
  put16(archive_, entries_);
  put32(archive_, directory_.size());
  put32(archive_, start);
  put16(archive_, 0);  // No comment.
  return std::move(archive_);
}

}  // namespace ksweep
