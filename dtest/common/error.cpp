#include "dtest/common/error.h"

#include <cstdarg>
#include <cstdio>
#include <system_error>

namespace dapple::tool {

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  const int length = std::vsnprintf(nullptr, 0, pattern, arguments);
  va_end(arguments);
  std::string text(static_cast<size_t>(length > 0 ? length : 0), '\0');
  va_start(arguments, pattern);
  std::vsnprintf(text.data(), text.size() + 1, pattern, arguments);
  va_end(arguments);
  return text;
}

std::string describe(DAT_RETURN code) {
  const char* type = "";
  const char* subtype = "";
  if (dat_strerror(code, &type, &subtype) != DAT_SUCCESS) return format("DAT error 0x%08x", code);
  return DAT_GET_SUBTYPE(code) == DAT_NO_SUBTYPE ? type : format("%s (%s)", type, subtype);
}

#define NAMED(constant) \
  case constant: return #constant

std::string name_of(DAT_EVENT_NUMBER event) {
  switch (event) {
    NAMED(DAT_DTO_COMPLETION_EVENT);
    NAMED(DAT_RMR_BIND_COMPLETION_EVENT);
    NAMED(DAT_CONNECTION_REQUEST_EVENT);
    NAMED(DAT_CONNECTION_EVENT_ESTABLISHED);
    NAMED(DAT_CONNECTION_EVENT_PEER_REJECTED);
    NAMED(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    NAMED(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
    NAMED(DAT_CONNECTION_EVENT_DISCONNECTED);
    NAMED(DAT_CONNECTION_EVENT_BROKEN);
    NAMED(DAT_CONNECTION_EVENT_TIMED_OUT);
    NAMED(DAT_CONNECTION_EVENT_UNREACHABLE);
    NAMED(DAT_ASYNC_ERROR_EVD_OVERFLOW);
    NAMED(DAT_ASYNC_ERROR_IA_CATASTROPHIC);
    NAMED(DAT_ASYNC_ERROR_EP_BROKEN);
    NAMED(DAT_ASYNC_ERROR_TIMED_OUT);
    NAMED(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR);
    NAMED(DAT_SOFTWARE_EVENT);
    default: return format("event 0x%x", static_cast<unsigned>(event));
  }
}

std::string name_of(DAT_DTO_COMPLETION_STATUS status) {
  switch (status) {
    NAMED(DAT_DTO_SUCCESS);
    NAMED(DAT_DTO_ERR_FLUSHED);
    NAMED(DAT_DTO_ERR_LOCAL_LENGTH);
    NAMED(DAT_DTO_ERR_LOCAL_EP);
    NAMED(DAT_DTO_ERR_LOCAL_PROTECTION);
    NAMED(DAT_DTO_ERR_BAD_RESPONSE);
    NAMED(DAT_DTO_ERR_REMOTE_ACCESS);
    NAMED(DAT_DTO_ERR_REMOTE_RESPONDER);
    NAMED(DAT_DTO_ERR_TRANSPORT);
    NAMED(DAT_DTO_ERR_RECEIVER_NOT_READY);
    NAMED(DAT_DTO_ERR_PARTIAL_PACKET);
    NAMED(DAT_RMR_OPERATION_FAILED);
    default: return format("completion status %d", static_cast<int>(status));
  }
}

void throw_dat(DAT_RETURN code, std::string_view call) {
  throw Error{std::string{call} + ": " + describe(code)};
}

void throw_errno(std::string_view what, int error_number) {
  throw Error{std::string{what} + ": " + std::generic_category().message(error_number)};
}

int run_tool(const char* name, const std::function<int()>& body) {
  try {
    const int status = body();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error{"cannot write the output"};
    return status;
  } catch (const UsageError& error) {
    std::fprintf(stderr, "%s: %s\nTry '%s --help'.\n", name, error.what(), name);
    return 2;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "%s: %s\n", name, error.what());
    return 1;
  }
}

}  // namespace dapple::tool
