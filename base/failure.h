// Why something could not be opened or acquired, in words that an administrator can act on.
#pragma once

#include <dat2/udat.h>

#include <cerrno>
#include <exception>
#include <new>
#include <string>
#include <string_view>

#include "base/status.h"

namespace dapple {

// The steps of bringing an adapter up, in order.
enum class Step { file, line, setting, library, device, port, address, limit, resource };

const char* name_of(Step step) noexcept;

// Thrown on control paths only, and turned into a return code by `guarded`.
class Failure : public std::exception {
 public:
  Failure(DAT_RETURN code, Step step, std::string reason, std::string remedy = {});

  [[nodiscard]] const char* what() const noexcept override { return reason_.c_str(); }
  [[nodiscard]] DAT_RETURN code() const noexcept { return code_; }
  [[nodiscard]] Step step() const noexcept { return step_; }
  [[nodiscard]] const std::string& remedy() const noexcept { return remedy_; }

  // Writes step, reason and remedy to the log.
  void log() const noexcept;

 private:
  DAT_RETURN code_;
  Step step_;
  std::string reason_;
  std::string remedy_;
};

std::string errno_text(int error_number);

// Throws DAT_INSUFFICIENT_RESOURCES, naming the system call that failed. A lack of descriptors is never
// reported as one of memory.
[[noreturn]] void throw_exhausted(std::string_view call, int error_number = errno,
                                  DAT_RETURN_SUBTYPE resource = DAT_RESOURCE_MEMORY);

// The C boundary. It catches by type only, so that thread cancellation unwinds through it.
template <class Body>
DAT_RETURN guarded(Body&& body) {
  try {
    return body();
  } catch (const Failure& failure) {
    failure.log();
    return failure.code();
  } catch (const std::bad_alloc&) {
    return out_of(DAT_RESOURCE_MEMORY);
  }
}

}  // namespace dapple
