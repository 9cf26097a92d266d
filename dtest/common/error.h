// How the tools fail: they throw, and `run_tool` prints the reason and gives the exit status.
#pragma once

#include <dat2/udat.h>

#include <cerrno>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace dapple::tool {

// Exit status 1.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A wrong command line: exit status 2.
struct UsageError : Error {
  using Error::Error;
};

// printf into a string.
std::string format(const char* pattern, ...) __attribute__((format(printf, 1, 2)));

// Type and subtype, as in "DAT_INVALID_HANDLE (DAT_INVALID_HANDLE_EP)".
std::string describe(DAT_RETURN code);
std::string name_of(DAT_EVENT_NUMBER event);
std::string name_of(DAT_DTO_COMPLETION_STATUS status);

[[noreturn]] void throw_dat(DAT_RETURN code, std::string_view call);
[[noreturn]] void throw_errno(std::string_view what, int error_number = errno);

inline void check(DAT_RETURN code, const char* call) {
  if (code != DAT_SUCCESS) [[unlikely]]
    throw_dat(code, call);
}

// Whether `code` is of that type, with or without the error class.
constexpr bool is(DAT_RETURN code, DAT_RETURN_TYPE type) {
  return DAT_GET_TYPE(code) == static_cast<DAT_RETURN>(type);
}

// The body of main. Returns what `body` does, unless that throws or standard output could not be written.
int run_tool(const char* name, const std::function<int()>& body);

}  // namespace dapple::tool
