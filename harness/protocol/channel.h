#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "harness/core/descriptor.h"
#include "harness/protocol/messages.h"

namespace ksweep::protocol {

/// Lines over a stream socket.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  /// -1 once the peer has gone.
  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }

  /// False if the peer has gone.
  bool send(std::string line);
  /// Waits for some bytes. False if the peer has gone; FormatError past max_message_bytes.
  bool fill();
  /// A whole line, if one has arrived.
  std::optional<std::string> take_line();

  /// Whether the reply to that request has arrived. Throws FormatError for any other message.
  bool take_reply(const Request& request, Response& response);

 private:
  Descriptor socket_;
  std::string buffer_;
  std::size_t searched_ = 0;
};

}  // namespace ksweep::protocol
