#include "dapl/transport/diagnosis.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace dapple {

Cause::Cause(const char* step, const char* cure, const char* reason_format, ...) noexcept
    : step_{step}, cure_{cure} {
  va_list arguments;
  va_start(arguments, reason_format);
  std::vsnprintf(reason_.data(), reason_.size(), reason_format, arguments);
  va_end(arguments);
}

Cause Cause::of_error(const char* step, const char* cure, int error_number) noexcept {
  std::array<char, 128> text{};
  return {step, cure, "%s", strerror_r(error_number, text.data(), text.size())};
}

Cause Cause::of(const char* step, const Failure& failure) noexcept {
  const std::string& remedy = failure.remedy();
  return {step, "", "%s%s%s", failure.what(), remedy.empty() ? "" : "; ", remedy.c_str()};
}

}  // namespace dapple
