#pragma once

#include <string_view>

namespace ksweep {

/// Whether an error message is one of the ways in which libraries say that memory ran out.
bool names_out_of_memory(std::string_view message);

/// Whether it is a status that cuSOLVER and cuDNN give both for a lack of memory and for bugs.
bool may_hide_out_of_memory(std::string_view message);

}  // namespace ksweep
