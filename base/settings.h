// Environment variables. An empty one counts as unset, and set-uid programs see none. A wrong value
// throws a Failure that names the variable and what it accepts.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace dapple {

std::optional<std::string> text_setting(const char* variable);

// Numbers are written as in C: 10, 0x10 or 010. Stock runs with any value of its DAPL_* variables, so those
// are never refused: a number is clamped, other text is ignored, and the log says so.
std::optional<uint64_t> number_setting(const char* variable, uint64_t lowest, uint64_t highest);

// Refuses a wrong value whatever the variable, for one that decides where traffic goes.
std::optional<uint64_t> exact_number_setting(const char* variable, uint64_t lowest, uint64_t highest);

// Returns the index of the value in `choices`.
std::optional<size_t> choice_setting(const char* variable, std::span<const std::string_view> choices);

}  // namespace dapple
