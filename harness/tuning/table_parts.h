#pragma once

#include "harness/report/table.h"
#include "harness/tuning/verdicts.h"

/// What the tables of every kind of tuning have.
namespace ksweep::tuning {

/// What a table shows of a case or a shape.
Case labels_of(const Results& results, const Case& point);
/// "16,128,4".
std::string values_text(const Space& space, Candidate candidate);
/// The winner's gain over another candidate: a ratio, "tied", or "-" if that is the winner.
std::string gain_text(const Verdicts& verdicts, std::size_t shape, std::optional<Candidate> other,
                      double effect);
std::vector<std::string> notes_on(const Confirmed& shape, Candidate finalist);
std::string why_no_winner(const Results& results, const Shape& shape);
/// One example of each way in which candidates failed.
Table dropped_table(const Results& results);

}  // namespace ksweep::tuning
