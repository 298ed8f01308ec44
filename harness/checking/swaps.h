#pragma once

#include "harness/checking/examination.h"

namespace ksweep {

/// Notes what a swap has replaced. If the answer is wrong, it also names the replacement that went
/// wrong first, which it finds by judging the whole model with only some of them.
void review_swaps(Examination& exam);

}  // namespace ksweep
