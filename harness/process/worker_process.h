#pragma once

#include <cstdint>

#include "harness/process/connection.h"
#include "harness/process/interrupts.h"
#include "harness/process/kept_process.h"

namespace ksweep {

/// A worker in a process of its own, so that nothing it does can harm the sweep.
class WorkerProcess final : public Connection {
 public:
  WorkerProcess(const std::filesystem::path& keeper, const std::vector<std::string>& command,
                const Interrupts& interrupts);

  Response call(const protocol::Request& request, Nanos limit) override;

 private:
  protocol::Reply await(const protocol::Request& request, Nanos limit, Response& response);
  /// Empty until a whole one has come.
  std::optional<protocol::Reply> take_reply(std::vector<Source>& sources);
  protocol::Failure kill(Outcome outcome, const std::string& summary);
  protocol::Failure reap();

  KeptProcess process_;
  const Interrupts* interrupts_;
  std::int64_t oom_kills_ = 0;  ///< When the current case began.
};

}  // namespace ksweep
