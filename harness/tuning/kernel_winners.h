#pragma once

#include "harness/tuning/verdicts.h"

/// The verdicts of `tune --over autotune`. Triton gives a kernel one configuration for each key, so
/// all the shapes that share a key share a winner.
namespace ksweep::tuning {

/// Adds the winners and the rules to verdicts that have their shapes.
void choose_for_each_key(Verdicts& verdicts, const Results& results, const Space& space);

/// The winner for each of the work's launches. Empty if any has none.
std::vector<std::int64_t> winners_of(const autotune::Work& work, const Verdicts& verdicts,
                                     const Space& space);

/// The place among the shapes at which all of a work's present winners ran together, if any.
std::optional<std::size_t> together(std::size_t work, const Verdicts& verdicts,
                                    const Results& results, const Space& space);

/// Whether some work's winners, each right by itself, failed together.
bool fail_together(const Verdicts& verdicts, const Results& results, const Space& space);

}  // namespace ksweep::tuning
