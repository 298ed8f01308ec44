#pragma once

#include "harness/recordings/call_list.h"

/// The logs that PyTorch's operator_inp_utils.py writes. They are read as data, and never run.
namespace ksweep {

/// "aten::add.Tensor", of "aten.add.Tensor".
std::string logged_operator(std::string_view name);

/// What follows "cnt:": a count, and then (args, kwargs). Throws InputError if the count is
/// missing, or the row is cut short.
ListedCall parse_logged_call(const std::string& op, std::string_view row);

}  // namespace ksweep
