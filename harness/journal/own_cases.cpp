#include "harness/journal/own_cases.h"

#include "harness/core/errors.h"
#include "harness/journal/retiming.h"

namespace ksweep {

OwnCases::OwnCases(JournalContents run, const Header& header, const std::set<std::string>& retry)
    : run_(std::move(run)) {
  if (run_.headers.size() == 1) {
    whole_ = std::exchange(results().header, header);
  } else {
    results() = results().restricted_to(header);
  }
  for (const Source& source : header.sources) results().sources.emplace(source, std::nullopt);
  if (drop_for_retiming(results(), run_.headers, retry)) whole_.reset();
}

Results OwnCases::read_whole_run(const std::filesystem::path& directory) && {
  if (whole_) {
    results().header = *std::move(whole_);
  } else {
    run_ = {};
  }
  std::optional<Results> whole = read_journals(directory, Samples::drop, std::move(run_)).results;
  if (!whole) throw MachineError("the journal in {} has been deleted", directory.string());
  return *std::move(whole);
}

}  // namespace ksweep
