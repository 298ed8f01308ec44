#include "harness/export/pth_writer.h"

#include <minizip/zip.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>

#include "harness/core/descriptor.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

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
  const char* name;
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

/// A leaf that is pickled already.
Json opcodes(const std::string& bytes) { return Json::binary({bytes.begin(), bytes.end()}); }

std::string pickle(const Json& value) {
  if (value.is_binary()) return {value.get_binary().begin(), value.get_binary().end()};
  if (value.is_null()) return {op::none};
  if (value.is_boolean()) return {value.get<bool>() ? op::newtrue : op::newfalse};
  std::string bytes;
  if (value.is_structured()) {
    bytes = {value.is_object() ? op::empty_dict : op::empty_list, op::mark};
    for (const auto& member : value.items())
      bytes += (value.is_object() ? pickle(member.key()) : "") + pickle(member.value());
    bytes += value.is_object() ? op::setitems : op::appends;
  } else if (value.is_string()) {
    const std::string text = valid_utf8(value);  // Or Python would reject the whole file.
    bytes = op::binunicode;
    append_bytes(bytes, static_cast<std::uint32_t>(text.size()));
    bytes += text;
  } else if (value.is_number_integer()) {
    bytes = {op::long1, sizeof(std::int64_t)};
    append_bytes(bytes, value.get<std::int64_t>());
  } else {
    bytes = op::binfloat;
    append_bytes(bytes, value.get<double>());
    std::reverse(bytes.begin() + 1, bytes.end());  // Big-endian.
  }
  return bytes;
}

std::string global(const std::string& module, const std::string& name) {
  return op::global + module + '\n' + name + '\n';
}

Json call(const std::string& function, const Json::array_t& arguments) {
  return opcodes(function + pickle(PthWriter::tuple(arguments)) + op::reduce);
}

}  // namespace

Json PthWriter::tuple(const Json::array_t& items) {
  return opcodes(op::mark + join(map_each(items, pickle), "") + op::tuple);
}

Json PthWriter::tensor(ElementType type, const std::vector<std::size_t>& shape,
                       std::span<const double> elements) {
  const Storage& storage = storages.at(static_cast<std::size_t>(type));
  const std::string key = std::to_string(files_.size());
  std::string& bytes = files_.emplace_back("archive/data/" + key, "").second;
  for (const double element : elements) storage.append(bytes, element);

  std::vector<std::size_t> strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];

  const Json id =
      tuple({"storage", opcodes(global("torch", storage.name)), key, "cpu", elements.size()});
  // Its arguments are the storage, the offset, the shape, the strides, requires_grad and the hooks.
  return call(global("torch._utils", "_rebuild_tensor_v2"),
              {opcodes(pickle(id) + op::binpersid), 0, tuple(Json(shape)), tuple(Json(strides)),
               false, call(global("collections", "OrderedDict"), {})});
}

std::string PthWriter::finish(const Json& tree) && {
  files_.emplace_back("archive/data.pkl", "\x80\x02" + pickle(tree) + op::stop);  // Protocol 2.
  // torch.load ignores it. It tells our files in torch-householder's layout from that project's.
  files_.emplace_back("archive/ksweep", "");
  files_.emplace_back("archive/byteorder", "little");
  files_.emplace_back("archive/version", "3\n");
  return zip(files_);
}

}  // namespace ksweep
