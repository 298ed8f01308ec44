#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ksweep {

/// PyTorch's own name for bf16, torch.half, c10::BFloat16 and the like. Other text stays as it is.
std::string plain_dtype(std::string_view spelling);

/// These take PyTorch's own names.
bool is_floating(std::string_view dtype);
bool is_integer(std::string_view dtype);
std::int64_t item_bytes(std::string_view dtype);

}  // namespace ksweep
