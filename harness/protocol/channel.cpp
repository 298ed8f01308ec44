#include "harness/protocol/channel.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <string_view>

#include "harness/core/errors.h"

namespace ksweep::protocol {

bool Channel::send(std::string line) {
  line += '\n';
  std::string_view rest = line;
  while (!rest.empty()) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) rest.remove_prefix(static_cast<std::size_t>(sent));
  }
  return true;
}

bool Channel::fill() {
  std::array<char, 16384> block{};
  const ssize_t count = ::recv(socket_.get(), block.data(), block.size(), 0);
  if (count < 0 && errno == EINTR) return true;
  if (count <= 0) {
    socket_.close();
    return false;
  }
  buffer_.append(block.data(), static_cast<std::size_t>(count));
  if (buffer_.size() > max_message_bytes) {
    throw FormatError("a message is longer than " + format_bytes(max_message_bytes));
  }
  return true;
}

std::optional<std::string> Channel::take_line() {
  const std::size_t end = buffer_.find('\n', searched_);
  if (end == std::string::npos) {
    searched_ = buffer_.size();
    return std::nullopt;
  }
  std::string line = buffer_.substr(0, end);
  buffer_.erase(0, end + 1);
  searched_ = 0;
  return line;
}

bool Channel::take_reply(const Request& request, Response& response) {
  while (const auto line = take_line()) {
    if (std::optional<Source> source = decode_source(*line)) {
      response.sources.push_back(*std::move(source));
      continue;
    }
    response.reply = decode_reply(*line);
    if (!answers(response.reply, request)) throw FormatError("its reply is to another request");
    return true;
  }
  return false;
}

}  // namespace ksweep::protocol
