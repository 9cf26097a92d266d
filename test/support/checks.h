// Checks on return codes and events. They report the line of their caller.
//
// A check throws, and so ends the test, where going on would make no sense. GoogleTest, Thread and the
// roles of peer.h all turn the exception into a failure.
#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>

#include <dat2/dat_ib_extensions.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace dapple::test {

// As a default argument, the place of the call.
struct Where {
  // NOLINTNEXTLINE(google-explicit-constructor): must be constructible from {}.
  Where(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file{file}, line{line} {}
  const char* file;
  int line;
};

[[noreturn]] void fail(const std::string& message, Where where = {});

std::string code_name(DAT_RETURN code);
std::string event_name(DAT_EVENT_NUMBER number);
std::string status_name(DAT_DTO_COMPLETION_STATUS status);
std::string describe(const DAT_EVENT& event);

// Combines flags or masks, which C++ would otherwise turn into an int.
template <typename Enum>
constexpr Enum as(unsigned bits) {
  return static_cast<Enum>(bits);
}

inline DAT_CONTEXT cookie(uint64_t value) { return {.as_64 = value}; }
inline bool has_type(DAT_RETURN code, DAT_RETURN_TYPE type) {
  return DAT_GET_TYPE(code) == static_cast<DAT_UINT32>(type);
}

void ok(DAT_RETURN code, Where where = {});
void require(bool condition, const char* what, Where where = {});

// These record a failure and go on. The first ignores the class bit and the subtype.
void refused(DAT_RETURN code, DAT_RETURN_TYPE type, Where where = {});
void refused(DAT_RETURN code, DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype, Where where = {});
void bad_argument(DAT_RETURN code, int position, Where where = {});

// The moment at which waiting for something that must happen is given up.
class Deadline {
 public:
  Deadline();
  [[nodiscard]] bool passed() const { return std::chrono::steady_clock::now() > end_; }

 private:
  std::chrono::steady_clock::time_point end_;
};

DAT_TIMEOUT patient_timeout();

// A timeout for waits that are meant to expire.
inline constexpr DAT_TIMEOUT moment = 2000;

// Polls until the condition holds. It makes no DAT call of its own.
void eventually(const std::function<bool()>& condition, Where where = {});

// Takes the next event, with dat_evd_wait or by spinning on dat_evd_dequeue.
DAT_EVENT next_event(DAT_EVD_HANDLE evd, Where where = {});
DAT_EVENT poll_event(DAT_EVD_HANDLE evd, Where where = {});
DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number, Where where = {});

// Takes the next event, which must complete the transfer or bind with that cookie.
DAT_EVENT expect_completion(DAT_EVD_HANDLE evd, uint64_t id,
                            DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS, Where where = {});
uint64_t cookie_of(const DAT_EVENT& completion);
DAT_DTO_COMPLETION_STATUS status_of(const DAT_EVENT& completion);
DAT_IB_EXTENSION_EVENT_DATA extension_data(const DAT_EVENT& event);

// Nothing is queued now; nothing arrives for a moment either.
void expect_empty(DAT_EVD_HANDLE evd, Where where = {});
void expect_quiet(DAT_EVD_HANDLE evd, Where where = {});

// Some wire protocols pad private data with zeros.
void expect_private_data(const void* data, DAT_COUNT size, const std::string& sent, Where where = {});

}  // namespace dapple::test
