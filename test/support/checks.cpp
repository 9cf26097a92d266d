#include "test/support/checks.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <stdexcept>

#include "test/support/settings.h"

namespace dapple::test {
namespace {

void record(const std::string& message, Where where) { ADD_FAILURE_AT(where.file, where.line) << message; }

bool is_completion(const DAT_EVENT& event) {
  return event.event_number == DAT_DTO_COMPLETION_EVENT ||
         event.event_number == DAT_RMR_BIND_COMPLETION_EVENT ||
         event.event_number == DAT_IB_EXTENSION_RANGE_BASE;
}

// Yields at first, so that a short wait stays short, and then sleeps, so that a long one is cheap.
void back_off(int attempts) {
  if (attempts < 100) {
    sched_yield();
  } else {
    usleep(100);
  }
}

}  // namespace

void fail(const std::string& message, Where where) {
  throw std::runtime_error{std::string{where.file} + ":" + std::to_string(where.line) + ": " + message};
}

std::string code_name(DAT_RETURN code) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  if (dat_strerror(code, &type, &subtype) != DAT_SUCCESS) return "code " + std::to_string(code);
  const bool is_bare = code != DAT_SUCCESS && (code & DAT_CLASS_ERROR) == 0;
  return (is_bare ? "bare " : "") + std::string{type} +
         (DAT_GET_SUBTYPE(code) != 0 ? std::string{" / "} + subtype : "");
}

std::string event_name(DAT_EVENT_NUMBER number) {
  switch (number) {
    case DAT_DTO_COMPLETION_EVENT: return "DTO_COMPLETION";
    case DAT_RMR_BIND_COMPLETION_EVENT: return "RMR_BIND_COMPLETION";
    case DAT_CONNECTION_REQUEST_EVENT: return "CONNECTION_REQUEST";
    case DAT_CONNECTION_EVENT_ESTABLISHED: return "ESTABLISHED";
    case DAT_CONNECTION_EVENT_PEER_REJECTED: return "PEER_REJECTED";
    case DAT_CONNECTION_EVENT_NON_PEER_REJECTED: return "NON_PEER_REJECTED";
    case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR: return "ACCEPT_COMPLETION_ERROR";
    case DAT_CONNECTION_EVENT_DISCONNECTED: return "DISCONNECTED";
    case DAT_CONNECTION_EVENT_BROKEN: return "BROKEN";
    case DAT_CONNECTION_EVENT_TIMED_OUT: return "TIMED_OUT";
    case DAT_CONNECTION_EVENT_UNREACHABLE: return "UNREACHABLE";
    case DAT_ASYNC_ERROR_EVD_OVERFLOW: return "ASYNC_ERROR_EVD_OVERFLOW";
    case DAT_ASYNC_ERROR_IA_CATASTROPHIC: return "ASYNC_ERROR_IA_CATASTROPHIC";
    case DAT_ASYNC_ERROR_EP_BROKEN: return "ASYNC_ERROR_EP_BROKEN";
    case DAT_SOFTWARE_EVENT: return "SOFTWARE_EVENT";
    case DAT_IB_EXTENSION_RANGE_BASE: return "IB_DTO_EVENT";
    default: return "event " + std::to_string(number);
  }
}

std::string status_name(DAT_DTO_COMPLETION_STATUS status) {
  static constexpr std::array names{"SUCCESS",          "FLUSHED",
                                    "LOCAL_LENGTH",     "LOCAL_EP",
                                    "LOCAL_PROTECTION", "BAD_RESPONSE",
                                    "REMOTE_ACCESS",    "REMOTE_RESPONDER",
                                    "TRANSPORT",        "RECEIVER_NOT_READY",
                                    "PARTIAL_PACKET",   "RMR_OPERATION_FAILED",
                                    "LOCAL_MM_ERROR"};
  const auto index = static_cast<size_t>(status);
  return index < names.size() ? names.at(index) : "status " + std::to_string(index);
}

std::string describe(const DAT_EVENT& event) {
  std::string text = event_name(event.event_number);
  if (is_completion(event))
    text += " of " + std::to_string(cookie_of(event)) + ", " + status_name(status_of(event));
  return text;
}

void ok(DAT_RETURN code, Where where) {
  if (code != DAT_SUCCESS) fail("expected success, got " + code_name(code), where);
}

void require(bool condition, const char* what, Where where) {
  if (!condition) fail(std::string{"expected that "} + what, where);
}

void refused(DAT_RETURN code, DAT_RETURN_TYPE type, Where where) {
  if (has_type(code, type)) return;
  record(
      "expected " + code_name(DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type)) + ", got " + code_name(code),
      where);
}

void refused(DAT_RETURN code, DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype, Where where) {
  const DAT_RETURN expected =
      DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
  if (code != expected) record("expected " + code_name(expected) + ", got " + code_name(code), where);
}

void bad_argument(DAT_RETURN code, int position, Where where) {
  refused(code, DAT_INVALID_PARAMETER, static_cast<DAT_RETURN_SUBTYPE>(DAT_INVALID_ARG1 + position - 1),
          where);
}

Deadline::Deadline() : end_{std::chrono::steady_clock::now() + patience()} {}

DAT_TIMEOUT patient_timeout() {
  return static_cast<DAT_TIMEOUT>(std::chrono::microseconds{patience()}.count());
}

void eventually(const std::function<bool()>& condition, Where where) {
  const Deadline deadline;
  for (int attempts = 0; !condition(); ++attempts) {
    if (deadline.passed()) fail("the condition never came true", where);
    back_off(attempts);
  }
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd, Where where) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  DAT_RETURN code = DAT_SUCCESS;
  do {  // Stopping and continuing a process interrupts some waits.
    code = dat_evd_wait(evd, patient_timeout(), 1, &event, &more);
  } while (has_type(code, DAT_INTERRUPTED_CALL));
  if (code != DAT_SUCCESS) fail("expected an event, got " + code_name(code), where);
  require(event.evd_handle == evd, "the event names its EVD", where);
  return event;
}

DAT_EVENT poll_event(DAT_EVD_HANDLE evd, Where where) {
  const Deadline deadline;
  DAT_EVENT event{};
  for (int attempts = 0;; ++attempts) {
    const DAT_RETURN code = dat_evd_dequeue(evd, &event);
    if (code == DAT_SUCCESS) return event;
    if (!has_type(code, DAT_QUEUE_EMPTY) || deadline.passed())
      fail("expected an event, got " + code_name(code), where);
    back_off(attempts);
  }
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number, Where where) {
  const DAT_EVENT event = next_event(evd, where);
  if (event.event_number != number)
    fail("expected " + event_name(number) + ", got " + describe(event), where);
  return event;
}

DAT_EVENT expect_completion(DAT_EVD_HANDLE evd, uint64_t id, DAT_DTO_COMPLETION_STATUS status, Where where) {
  const DAT_EVENT event = next_event(evd, where);
  if (!is_completion(event) || cookie_of(event) != id || status_of(event) != status) {
    fail("expected completion of " + std::to_string(id) + ", " + status_name(status) + "; got " +
             describe(event),
         where);
  }
  return event;
}

uint64_t cookie_of(const DAT_EVENT& completion) {
  return completion.event_number == DAT_RMR_BIND_COMPLETION_EVENT
             ? completion.event_data.rmr_completion_event_data.user_cookie.as_64
             : completion.event_data.dto_completion_event_data.user_cookie.as_64;
}

DAT_DTO_COMPLETION_STATUS status_of(const DAT_EVENT& completion) {
  return completion.event_number == DAT_RMR_BIND_COMPLETION_EVENT
             ? completion.event_data.rmr_completion_event_data.status
             : completion.event_data.dto_completion_event_data.status;
}

DAT_IB_EXTENSION_EVENT_DATA extension_data(const DAT_EVENT& event) {
  DAT_IB_EXTENSION_EVENT_DATA data{};
  static_assert(sizeof data <= sizeof event.event_extension_data);
  std::memcpy(&data, event.event_extension_data, sizeof data);
  return data;
}

void expect_empty(DAT_EVD_HANDLE evd, Where where) {
  DAT_EVENT event{};
  const DAT_RETURN code = dat_evd_dequeue(evd, &event);
  if (code == DAT_SUCCESS) fail("expected no event, got " + describe(event), where);
  refused(code, DAT_QUEUE_EMPTY, where);
}

void expect_quiet(DAT_EVD_HANDLE evd, Where where) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  const DAT_RETURN code = dat_evd_wait(evd, moment, 1, &event, &more);
  if (code == DAT_SUCCESS) fail("expected no event, got " + describe(event), where);
  refused(code, DAT_TIMEOUT_EXPIRED, where);
}

void expect_private_data(const void* data, DAT_COUNT size, const std::string& sent, Where where) {
  if (size < static_cast<DAT_COUNT>(sent.size())) {
    fail("sent " + std::to_string(sent.size()) + " private bytes, got " + std::to_string(size), where);
  }
  std::string padded = sent;
  padded.resize(static_cast<size_t>(size));
  require(size == 0 || std::memcmp(data, padded.data(), padded.size()) == 0, "the private data is as sent",
          where);
}

}  // namespace dapple::test
