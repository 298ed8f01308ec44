#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/core/descriptor.h"
#include "harness/protocol/channel.h"

namespace ksweep {

/// `ksweep-keeper PROGRAM [ARGUMENT...]` runs a worker, and outlives everything that the worker
/// starts. `ksweep-keeper --adopt PID` does the same for a worker that is already its child.
std::string keeper_program();

/// A keeper's socket, whose other end only the supervisor holds. When that end is shut, on purpose
/// or by the supervisor's death, the keeper kills the worker. Once no descendant is left, it writes
/// the worker's wait status there, as an int, and exits.
inline constexpr int control_descriptor = 4;

struct Ends {
  Descriptor ours;
  Descriptor theirs;
};

Ends make_socket();

/// The descriptors that a new keeper gets: the worker's socket, its own, and the worker's output.
using ChildEnds = std::array<int, 3>;

/// Sends them with one space, as protocol::Fork says.
void send_descriptors(int socket, const ChildEnds& ends);

/// Turns this process into that program, with no signal deferred or ignored for a closed pipe.
[[noreturn]] void become(std::vector<std::string> command);

/// A program running under a keeper, with no input. Destroying it ends all its descendants.
class KeptProcess {
 public:
  explicit KeptProcess(const std::vector<std::string>& command);
  /// `start` has a keeper started with these ends. It returns the keeper's pid if that is a child
  /// of this process, and otherwise zero.
  explicit KeptProcess(const std::function<pid_t(const ChildEnds&)>& start);

  ~KeptProcess() { end(); }

  protocol::Channel& channel() { return channel_; }
  /// Readable when the program has printed something.
  [[nodiscard]] int output_descriptor() const { return output_pipe_.get(); }
  /// Readable when the program has gone.
  [[nodiscard]] int death_descriptor() const { return control_.get(); }

  /// Returns what has been printed since, and keeps the end of it all.
  std::string read_output();
  [[nodiscard]] const std::string& output() const { return output_; }
  void clear_output() { output_.clear(); }

  /// Kills the program if it lives. Returns its wait status, if the keeper gave one.
  std::optional<int> end() noexcept;

 private:
  protocol::Channel channel_{Descriptor{}};
  Descriptor control_;
  Descriptor output_pipe_;
  std::string output_;
  pid_t keeper_ = 0;
};

}  // namespace ksweep
