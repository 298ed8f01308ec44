#include "harness/export/pth_writer.h"

#include <minizip/zip.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>

#include "harness/core/descriptor.h"
#include "harness/core/files.h"
#include "harness/core/json.h"

namespace ksweep {
namespace {

/// Opcodes, as Python's pickletools names them.
namespace op {
constexpr char mark = '(';
constexpr char stop = '.';
constexpr char none = 'N';
constexpr char newtrue = '\x88';
constexpr char newfalse = '\x89';
constexpr char long1 = '\x8a';
constexpr char binfloat = 'G';
constexpr char binunicode = 'X';
constexpr char empty_dict = '}';
constexpr char setitems = 'u';
constexpr char empty_list = ']';
constexpr char appends = 'e';
constexpr char tuple = 't';
constexpr char global = 'c';
constexpr char reduce = 'R';
constexpr char binpersid = 'Q';
}  // namespace op

static_assert(std::endian::native == std::endian::little, "ZIP and .pth are little-endian");

template <typename Number>
void append_bytes(std::string& bytes, Number number) {
  for (const char byte : std::bit_cast<std::array<char, sizeof(Number)>>(number)) bytes += byte;
}

/// Uncompressed, and with one date, so that equal results give equal files.
std::string zip(const std::vector<std::pair<std::string, std::string>>& files) {
  const Descriptor memory{::memfd_create("pth", MFD_CLOEXEC)};
  const std::string path = "/proc/self/fd/" + std::to_string(memory.get());
  zipFile archive = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  const zip_fileinfo date{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  int error = ZIP_OK;
  std::size_t offset = 0;
  for (const auto& [name, bytes] : files) {
    // An extra field pads the header to a multiple of 64 bytes, as `torch.load(mmap=True)` needs.
    offset += 34 + name.size();
    const auto padding = static_cast<std::uint16_t>((64 - (offset % 64)) % 64);
    offset += padding + bytes.size();
    std::string extra = "FB";
    append_bytes(extra, padding);
    extra.append(padding, '\0');
    error |= zipOpenNewFileInZip64(archive, name.c_str(), &date, extra.data(), extra.size(),
                                   nullptr, 0, nullptr, 0, 0, 0);
    error |= zipWriteInFileInZip(archive, bytes.data(), bytes.size());
    error |= zipCloseFileInZip(archive);
  }
  if ((zipClose(archive, nullptr) | error) != ZIP_OK)
    throw MachineError("cannot write the .pth file's archive: " + last_error());
  return read_file(path);
}

struct Storage {
  std::string_view name;
  void (*append)(std::string& bytes, double element);
};

template <typename Number>
void append_as(std::string& bytes, double element) {
  append_bytes(bytes, static_cast<Number>(element));
}

/// In the order of ElementType.
constexpr std::array<Storage, 5> storages{{{"FloatStorage", append_as<float>},
                                           {"DoubleStorage", append_as<double>},
                                           {"CharStorage", append_as<std::int8_t>},
                                           {"LongStorage", append_as<std::int64_t>},
                                           {"BoolStorage", append_as<bool>}}};

std::string global(std::string_view module, std::string_view name) {
  return op::global + std::string{module} + '\n' + std::string{name} + '\n';
}

}  // namespace

void PthWriter::begin_dict() { pickle_ += {op::empty_dict, op::mark}; }
void PthWriter::end_dict() { pickle_ += op::setitems; }
void PthWriter::begin_tuple() { pickle_ += op::mark; }
void PthWriter::end_tuple() { pickle_ += op::tuple; }

void PthWriter::text(std::string_view utf8) {
  pickle_ += op::binunicode;
  append_bytes(pickle_, static_cast<std::uint32_t>(utf8.size()));
  pickle_ += utf8;
}

void PthWriter::integer(std::int64_t number) {
  pickle_ += {op::long1, sizeof number};
  append_bytes(pickle_, number);
}

void PthWriter::integers(const std::vector<std::size_t>& numbers) {
  begin_tuple();
  for (const std::size_t number : numbers) integer(static_cast<std::int64_t>(number));
  end_tuple();
}

void PthWriter::json(const Json& value) {
  if (value.is_object()) {
    begin_dict();
    for (const auto& member : value.items()) {
      text(member.key());
      json(member.value());
    }
    end_dict();
  } else if (value.is_array()) {
    pickle_ += {op::empty_list, op::mark};
    for (const Json& item : value) json(item);
    pickle_ += op::appends;
  } else if (value.is_string()) {
    text(value.get<std::string>());
  } else if (value.is_number_integer()) {
    integer(value.get<std::int64_t>());
  } else if (value.is_number()) {
    pickle_ += op::binfloat;
    append_bytes(pickle_, value.get<double>());
    std::reverse(pickle_.end() - sizeof(double), pickle_.end());  // Big-endian.
  } else if (value.is_boolean()) {
    pickle_ += value.get<bool>() ? op::newtrue : op::newfalse;
  } else {
    pickle_ += op::none;
  }
}

void PthWriter::tensor(ElementType type, const std::vector<std::size_t>& shape,
                       std::span<const double> elements) {
  const Storage& storage = storages.at(static_cast<std::size_t>(type));
  const std::string key = std::to_string(files_.size());
  std::string bytes;
  for (const double element : elements) storage.append(bytes, element);
  files_.emplace_back("archive/data/" + key, std::move(bytes));

  std::vector<std::size_t> strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];

  // _rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks)
  pickle_ += global("torch._utils", "_rebuild_tensor_v2");
  begin_tuple();
  begin_tuple();
  text("storage");
  pickle_ += global("torch", storage.name);
  text(key);
  text("cpu");
  integer(std::ssize(elements));
  end_tuple();
  pickle_ += op::binpersid;
  integer(0);
  integers(shape);
  integers(strides);
  pickle_ += op::newfalse + global("collections", "OrderedDict");
  integers({});
  pickle_ += op::reduce;
  end_tuple();
  pickle_ += op::reduce;
}

std::string PthWriter::finish() && {
  files_.emplace_back("archive/data.pkl", pickle_ + op::stop);
  // torch.load ignores it. It tells our files in torch-householder's layout from that project's.
  files_.emplace_back("archive/ksweep", "");
  files_.emplace_back("archive/byteorder", "little");
  files_.emplace_back("archive/version", "3\n");
  return zip(files_);
}

}  // namespace ksweep
